// Package overlay tells apart the faults of an NSX-T pod network, which all look alike from Kubernetes.
package overlay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// requiredMTU leaves room for Geneve and its options around a 1500-byte packet.
const requiredMTU = 1600

const affected = "every new pod of the cluster, its add-ons first"

// inspection has the reads that several layers share.
type inspection struct {
	*access.Systems
	nsx     *nsxclient.Client
	nodes   func() ([]transportNode, error)
	workers func() ([]worker, error)
	paths   func() ([]path, error)
}

// layer looks for one cause.
type layer func(*inspection, context.Context) ([]plan.Diagnosis, error)

var layers []layer

// register adds a rule whose layer is looked at together with the others, since the errand that ends a repair needs all of them well.
func register(r rule.Rule, look layer) {
	layers = append(layers, func(in *inspection, ctx context.Context) ([]plan.Diagnosis, error) {
		found, err := look(in, ctx)
		if errors.Is(err, access.ErrNotConfigured) {
			err = plan.Unseen("the director's settings: the target has no bosh")
		}
		return joinRepairs(r.Cause, found), err
	})
	r.System, r.DependsOn = rule.NSX, []rule.System{rule.Etcd, rule.Webhooks}
	r.Detect = func(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
		all, err := inspect(v)
		return rule.Where(all, func(d plan.Diagnosis) bool { return d.Cause() == r.Cause }), err
	}
	rule.Register(r)
}

var inspect = access.Shared(func(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	nsx, err := v.NSXClient()
	if err != nil {
		return nil, err
	}
	in := &inspection{Systems: v.Systems, nsx: nsx}
	in.nodes = sync.OnceValues(func() ([]transportNode, error) { return nsxclient.List[transportNode](ctx, nsx, "transport-nodes") })
	in.workers = sync.OnceValues(func() ([]worker, error) { return in.listWorkers(ctx) })
	in.paths = sync.OnceValues(func() ([]path, error) { return in.probePaths(ctx) })
	found, err := rule.Gather(layers, func(look layer) ([]plan.Diagnosis, error) { return look(in, ctx) })
	return found, errors.Join(err, in.addErrand(ctx, found))
})

// joinRepairs makes one plan of a layer's repairs.
func joinRepairs(cause format.Cause, found []plan.Diagnosis) (joined []plan.Diagnosis) {
	repair := plan.Diagnosis{Affected: affected}
	for _, d := range found {
		if len(d.Steps) == 0 {
			joined = append(joined, d.Of(cause).Affecting(affected))
		} else {
			repair = repair.And(d.Of(cause))
		}
	}
	if len(repair.Steps) > 0 {
		joined = append(joined, repair)
	}
	return joined
}

// addErrand ends the last repair with the add-ons errand, if its last run failed and no fault will be left to fail it again.
func (in *inspection) addErrand(ctx context.Context, found []plan.Diagnosis) error {
	if in.BOSH == nil || len(found) == 0 || slices.ContainsFunc(found, func(d plan.Diagnosis) bool { return len(d.Steps) == 0 }) {
		return nil
	}
	owed, err := action.RunErrand{}.Prepare(ctx, in.Systems)
	if owed == nil || err != nil {
		return err
	}
	// The plans of one system are carried out in the order of their causes.
	slices.SortFunc(found, func(a, b plan.Diagnosis) int { return cmp.Compare(a.Cause(), b.Cause()) })
	last := &found[len(found)-1]
	last.Steps = append(last.Steps,
		plan.Do(action.AwaitWorkers{}, "wait for the workers", "the errand needs their kubelets"),
		plan.Do(action.RunErrand{}, "run the apply-addons errand", "its last run failed; it overwrites edits to the add-ons").Disrupting())
	return nil
}

func one(d plan.Diagnosis) ([]plan.Diagnosis, error) { return []plan.Diagnosis{d}, nil }

// each asks all the hosts of a role, as many at once as access allows, so that one that is down hides no other.
func each[T any](ctx context.Context, in *inspection, role format.Role, ask func(host, next string) ([]T, error)) ([]T, error) {
	hosts, err := in.HostNames(ctx, role)
	if err != nil {
		return nil, err
	}
	if len(hosts) == 0 {
		return nil, plan.Unseen("the target has no host with role " + string(role))
	}
	return rule.Gather(hosts, func(host string) ([]T, error) { return ask(host, hosts[(slices.Index(hosts, host)+1)%len(hosts)]) })
}
