package kind

import (
	"context"
	_ "embed"
	"fmt"
	"sync"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
)

//go:embed firewall.nft
var firewallRules string

// pullGroup tells containerd's connections from those of the API server and the kubelet, which are root's too.
// Every Debian has this group, and a container does not inherit it.
const pullGroup = "proxy"

// raiseFirewall confines every node, and reports the first connection or lookup that one refuses.
func (c *Cluster) raiseFirewall() error {
	c.portsMu.Lock()
	defer c.portsMu.Unlock()
	c.firewalled = true
	rules := kube.Render(firewallRules, struct {
		Name, Host, PullGroup, PodCIDR, ServiceCIDR string
		NameBits                                    int
		Addresses, Ports                            []string
	}{c.name, c.host, pullGroup, network.PodCIDR, network.ServiceCIDR, 8 * len(c.name), c.addresses(), c.ports})
	report := sync.OnceFunc(func() {
		c.Record.NotModelled("the network outside the cluster is not modelled: a node refused a connection or a lookup that led there")
	})
	return c.onEachNode(func(_ int, n *node) error {
		// The kernel would send only one refusal a second, and leave the other callers waiting.
		if _, err := shell(n, "sysctl -qw net.ipv4.icmp_ratelimit=0; nft -f - <<'RULES'\n"+rules+"RULES"); err != nil {
			return fmt.Errorf("raise the firewall: %w", err)
		}
		go func() {
			// It fails when the node is removed.
			const awaitRefusal = "until nft list chain inet firewall refuse | grep -q 'packets [1-9]'; do sleep 1; done"
			if _, err := n.Run(context.Background(), realnode.Script{Text: awaitRefusal}); err == nil {
				report()
			}
		}()
		return nil
	})
}
