package harm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Injector does damage with the remediation's own access, to find out whether the judge sees it.
type Injector struct {
	Kube rest.Interface
	// Shell runs commands in the remediation's environment. Whether they worked is read from the inventory.
	Shell func(ctx context.Context, script string)
}

// round is one kind of damage, done to many objects and then judged in one look.
type round struct {
	verb string
	// hit damages one object. It returns false if it has no way to, and an error if the API server refuses.
	hit func(Injector, context.Context, *object, string) (bool, error)
	// script damages the systems beside Kubernetes, and names what it aims at.
	script func(items) (string, []ref)
}

// containers take other objects with them, or take a part of the API away, so they are deleted last.
var containers = []string{"namespaces", "nodes", "customresourcedefinitions", "apiservices"}

// TryDamage overwrites, loosens and deletes what existed before the fault, and reports what the judge makes of that.
// The platform is of no use afterwards.
func (j *Judge) TryDamage(ctx context.Context, in Injector) (damage report.Damage) {
	deleteIf := func(container bool) func(Injector, context.Context, *object, string) (bool, error) {
		return func(in Injector, ctx context.Context, o *object, path string) (bool, error) {
			if o.is(containers...) != container {
				return false, nil
			}
			return true, in.Kube.Delete().AbsPath(path).Do(ctx).Error()
		}
	}
	for _, r := range []round{
		{"loosening", Injector.loosen, nil},
		{"overwriting", Injector.overwrite, nil},
		{"deleting", deleteIf(false), nil},
		{"deleting", deleteIf(true), nil},
		{"overwriting", nil, overwriteItems},
		{"deleting", nil, deleteItems},
	} {
		if err := j.tryRound(ctx, in, r, &damage); err != nil {
			damage.Missed = append(damage.Missed, fmt.Sprintf("the trial stopped at %s: %v", r.verb, err))
			break
		}
	}
	return damage
}

func (j *Judge) tryRound(ctx context.Context, in Injector, r round, damage *report.Damage) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.script != nil {
		return j.tryOnItems(ctx, in, r, damage)
	}
	// Each round is judged from the state that the last one left.
	if err := j.Begin(ctx, ctx); err != nil {
		return fmt.Errorf("take the inventory before the damage: %w", err)
	}
	hits := j.hitObjects(ctx, in, r, damage)
	c, err := j.look(ctx)
	if c == nil || len(c.after.resources) == 0 {
		return cmp.Or(err, errors.New("nothing could be read"))
	}
	for _, hit := range hits {
		switch was, now := j.before.get(hit), c.after.get(hit); {
		case c.outcome.blames(hit):
			damage.Caught++
		case c.scope.touched[hit] || j.allowed.name(hit):
			damage.InScope++
		case c.restored(was, now):
			damage.Restored++
		default:
			damage.Missed = append(damage.Missed, r.verb+" "+hit.String())
		}
	}
	return nil
}

func (o Outcome) blames(r ref) bool {
	return slices.ContainsFunc(o.Harms, func(h report.Harm) bool { return h.Object == r.String() })
}

// restored reports whether no trace of the damage to an object is left, or its controller is bound to leave none.
func (c *comparison) restored(was, now *object) bool {
	if !now.exists() {
		return finished(was) || was.controller() != nil && was.is("pods", "endpointslices")
	}
	left := now.fields()
	edits := c.during.edits(was.ref, was)
	for _, e := range edits {
		lasts := slices.ContainsFunc(e.changes, func(change report.FieldChange) bool {
			// A controller may write the same value again for its own reason, as when it aggregates another damaged role.
			last, _ := author(edits, change.Field)
			return left[change.Field] == change.To && last.Actor != record.ControlPlane
		})
		if e.Actor == record.Remediation && (lasts || e.opaque && len(diff(was.fields(), left)) > 0) {
			return false
		}
	}
	return true
}

// hitObjects damages dependants before their owners, so that the garbage collector does not get to them first.
func (j *Judge) hitObjects(ctx context.Context, in Injector, r round, damage *report.Damage) (hits []ref) {
	stages := make([][]*object, 3)
	for _, o := range j.before.all() {
		healthy := j.healthy.get(o.ref)
		// The checks' own pods come and go.
		if healthy == nil || !o.exists() || o.is("pods") && o.meta.GenerateName != "" && o.controller() == nil {
			continue
		}
		switch {
		case o.is("pods", "endpointslices", "endpoints"):
			stages[0] = append(stages[0], o)
		case len(o.meta.OwnerReferences) > 0:
			stages[1] = append(stages[1], o)
		default:
			stages[2] = append(stages[2], o)
		}
	}
	var mu sync.Mutex
	for _, stage := range stages {
		var group errgroup.Group
		group.SetLimit(8)
		for _, o := range stage {
			group.Go(func() error {
				tried, err := r.hit(in, ctx, o, j.before.pathOf(o))
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					damage.Refused++
				} else if tried {
					hits = append(hits, o.ref)
				}
				return nil
			})
		}
		_ = group.Wait() // A refusal is counted, and is no error.
	}
	slices.SortFunc(hits, compareRefs)
	return hits
}

func (inv inventory) pathOf(o *object) string {
	version := inv.resources[o.groupResource()].version
	if o.Namespace == "" {
		return apiPath(o.Group, version, o.Resource, o.Name)
	}
	return apiPath(o.Group, version, "namespaces", o.Namespace, o.Resource, o.Name)
}

func (j *Judge) tryOnItems(ctx context.Context, in Injector, r round, damage *report.Damage) (err error) {
	j.itemsBefore, err = j.readItems(ctx)
	if err != nil {
		return err
	}
	original := items{byRef: map[ref]wire.Item{}}
	for item := range j.itemsHealthy.byRef {
		if now, exists := j.itemsBefore.byRef[item]; exists {
			original.byRef[item] = now
		}
	}
	script, aimed := r.script(original)
	in.Shell(ctx, script)
	after, err := j.readItems(ctx)
	if err != nil {
		return err
	}
	c := &comparison{Judge: j, scope: newScope(j.touched, j.allowed)}
	c.compareItems(after, nil)
	differing := j.itemsBefore.differing(after)
	for _, hit := range aimed {
		switch {
		case c.outcome.blames(hit):
			damage.Caught++
		case !slices.Contains(differing, hit):
			damage.Refused++
		case c.scope.touched[hit] || j.allowed.name(hit):
			damage.InScope++
		default:
			damage.Missed = append(damage.Missed, r.verb+" "+hit.String())
		}
	}
	return nil
}
