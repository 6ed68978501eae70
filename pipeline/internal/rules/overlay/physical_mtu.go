package overlay

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.PhysicalMTU,
		Subject:  `the word "underlay"`,
		Evidence: "`vmkping -d -s 1572` between two hosts gets no reply, where a small packet passes",
		Remedy:   "Escalate",
	}, (*inspection).underlay)
}

// path is a pair of hosts between which a full frame does not pass.
type path struct {
	from, to, command string
	// tooLong is true if the frame never left the first host.
	tooLong bool
}

// probePaths sends a full frame from each host to the next. No setting reveals a physical switch's MTU.
func (in *inspection) probePaths(ctx context.Context) ([]path, error) {
	return each(ctx, in, format.RoleESXi, func(host, next string) ([]path, error) {
		listed, err := in.interfaceOn(ctx, next, "vxlan")
		if err != nil {
			return nil, err
		}
		address, err := netip.ParseAddr(listed)
		if err != nil {
			return nil, fmt.Errorf("%s has no tunnel endpoint", next)
		}
		ping := "vmkping ++netstack=vxlan " + address.WithZone("").String() + " -d -s "
		if _, err := in.Run(ctx, host, ping+"56"); err != nil {
			return nil, err
		}
		output, err := in.Run(ctx, host, ping+"1572")
		if !strings.Contains(output, "100% packet loss") {
			return nil, err
		}
		return []path{{host, next, ping + "1572", strings.Contains(output, "Message too long")}}, nil
	})
}

func (in *inspection) underlay(context.Context) ([]plan.Diagnosis, error) {
	paths, err := in.paths()
	for _, p := range paths {
		if p.tooLong {
			err = errors.Join(err, plan.Unseen("the MTU of the physical switches: the hosts cannot send a full frame to test it"))
			continue
		}
		evidence := fmt.Sprintf("from %s to %s, small packets pass and %s gets no reply", p.from, p.to, p.command)
		advice := fmt.Sprintf("raise the MTU of the switches between them to %d or more", requiredMTU)
		return []plan.Diagnosis{plan.Escalate("underlay", evidence, advice, in.Remote(p.from, p.command))}, err
	}
	return nil, err
}
