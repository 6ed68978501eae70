package platform

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const (
	siteDir    = rundir.Site
	privateDir = "private"
)

// boot starts the systems that the run asks for. They run until ctx ends.
func (p *platform) boot(ctx context.Context) error {
	var err error
	p.ca, p.etcdCA = pki.NewCA("lab"), pki.NewCA("etcd")
	p.record, err = record.Open(p.dir, p.crash)
	if err != nil {
		return fmt.Errorf("open the records: %w", err)
	}
	p.fleet = &hosts.Fleet{Record: p.record, Log: p.log("hosts"), OwnNames: p.Site.Names, Kubeadm: !p.BOSH}
	p.access.Operator.Name = p.Site.Name("lab")
	p.access.Operator.StateDir = p.path(siteDir, "state")
	p.ports, err = reservePorts()
	if err != nil {
		return fmt.Errorf("reserve ports: %w", err)
	}
	wanted, err := startOrder(systems, p.Spec)
	if err != nil {
		return err
	}
	if err := p.chooseBackend(ctx); err != nil {
		return err
	}
	if err := p.startSystems(ctx, wanted); err != nil {
		return err
	}
	// Systems that start side by side report their timers in any order.
	slices.SortStableFunc(p.access.Timers, func(a, b wire.Timer) int { return strings.Compare(a.Name, b.Name) })
	wire.Inventory.Handle(p.server, func(ctx context.Context, _ wire.None) (wire.Items, error) { return p.inventory(ctx, wanted), nil })
	wire.Inject.Handle(p.server, p.inject)
	return nil
}
