package kind

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
)

//go:embed firewall.nft
var firewallRules string

// pullGroup tells containerd's connections from those of the API server and the kubelet, which are root's too.
// Every Debian has this group, and a container does not inherit it.
const pullGroup = "proxy"

// raiseFirewall confines every node, and reports the connections and lookups that one refuses.
func (c *Cluster) raiseFirewall() error {
	c.portsMu.Lock()
	defer c.portsMu.Unlock()
	c.firewalled = true
	rules := kube.Render(firewallRules, struct {
		Name, Host, PullGroup, PodCIDR, ServiceCIDR string
		NameBits                                    int
		Addresses, Ports                            []string
	}{c.name, c.host, pullGroup, network.PodCIDR, network.ServiceCIDR, 8 * len(c.name), c.addresses(), c.ports})
	return c.onEachNode(func(_ int, n *node) error {
		// The kernel would send only one refusal a second, and leave the other callers waiting.
		script := "sysctl -qw net.ipv4.icmp_ratelimit=0; nft -f - <<'RULES'\n" + rules + "RULES\n" + digestRefusals
		digest, err := shell(n, script)
		if err != nil {
			return fmt.Errorf("raise the firewall: %w", err)
		}
		go c.reportRefusals(n, digest)
		return nil
	})
}

const digestRefusals = "nft list set inet firewall refused | cksum | tr -d '\\n'"

// reportRefusals ends when the node is removed. An add-on that keeps calling one address is reported once, and so excuses no later failure.
func (c *Cluster) reportRefusals(n *node, digest []byte) {
	const awaitChange = `while now=$(` + digestRefusals + `); [ "$now" = "$1" ]; do sleep 1; done; printf %s "$now"`
	for {
		var err error
		digest, err = n.Run(context.Background(), realnode.Script{Text: awaitChange, Args: []string{string(digest)}})
		if err != nil {
			return
		}
		c.Record.NotModelled("the network outside the cluster is not modelled: a node refused a connection or a lookup that led there")
	}
}
