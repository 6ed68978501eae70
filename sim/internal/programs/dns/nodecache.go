package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// NodeCache takes the lookups of its node's pods as NodeLocal DNSCache does, and has its flags. It passes each on, and caches none.
var NodeCache = program.Image{Name: "k8s-dns-node-cache", Tags: []string{"v1"}, Main: runNodeCache}

func runNodeCache(ctx context.Context, p *program.Process) error {
	flags := p.Flags("node-cache")
	addresses := flags.String("localip", "", "the addresses to answer at, with commas between them")
	service := flags.String("upstreamsvc", "kube-dns-upstream", "the Service to ask, in the pod's namespace")
	if err := p.Parse(flags); err != nil {
		return err
	}
	if p.Intercept == nil {
		return errors.New("node-cache needs hostNetwork, on a simulated node")
	}
	variable := strings.ToUpper(strings.ReplaceAll(*service, "-", "_")) + "_SERVICE_HOST"
	upstream := p.Getenv(variable)
	if upstream == "" {
		return fmt.Errorf("find the Service %s: %s is not set", *service, variable)
	}
	l, err := p.Listen(53)
	if err != nil {
		return err
	}
	for written := range strings.SplitSeq(*addresses, ",") {
		ip, err := netip.ParseAddr(written)
		if err != nil {
			return fmt.Errorf("read -localip: %w", err)
		}
		p.Intercept(netip.AddrPortFrom(ip, 53))
	}
	p.Log().Info("listening", "addresses", *addresses, "upstream", upstream)
	// It ends when the container's sockets close.
	go relay.Serve(l, func(net.Conn) (net.Conn, error) { return p.Dial(ctx, "tcp", net.JoinHostPort(upstream, "53")) })
	<-ctx.Done()
	return nil
}
