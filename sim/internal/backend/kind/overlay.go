package kind

import (
	_ "embed"
	"fmt"
	"net/netip"

	"al.essio.dev/pkg/shellescape"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/systems/nsx"
)

//go:embed wire.sh
var wireScript string

// vxlanOverhead happens to equal Geneve's, which the kernel may lack.
const vxlanOverhead = 50

// wire gives a node its pod subnet and a tunnel to each other node. Index 0 is the control plane.
func (c *Cluster) wire(index int) error {
	_, err := shell(c.nodes[index], kube.Render(wireScript, struct {
		Index     int
		Addresses []string
		PodCIDR   string
	}{index, c.addresses(), network.PodCIDR}))
	return err
}

// SetOverlay makes the underlay drop what NSX's MTU would not carry, and the network plugin refuse what NSX would.
func (c *Cluster) SetOverlay(o nsx.Overlay) {
	err := c.onEachNode(func(i int, n *node) error {
		script := "nft flush chain ip underlay arriving; rm -f /run/nsx-refusal"
		if o.MTU < fixture.PodMTU {
			script += fmt.Sprintf("; nft 'add rule ip underlay arriving udp dport 4789 meta length > %d drop; "+
				"add rule ip underlay arriving ip frag-off & 0x3fff != 0 drop'", o.MTU+vxlanOverhead)
		}
		if i > 0 && o.Sandbox[i-1] != nil {
			script += "; echo " + shellescape.Quote(o.Sandbox[i-1].Error()) + " >/run/nsx-refusal"
		}
		_, err := shell(n, script)
		return err
	})
	if err != nil && !c.closed.Load() {
		c.Crash(fmt.Errorf("apply NSX's state: %w", err))
	}
}

// CutOff drops packets as they leave the control-plane node's own processes.
func (c *Cluster) CutOff(address netip.Addr) error {
	_, err := shell(c.nodes[0], fmt.Sprintf("nft 'add rule ip underlay sent ip daddr %s drop'", address))
	return err
}
