// Package objects has the rules that hold for objects of any kind.
package objects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/custom"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "resource-not-ready",
		System:  rule.Objects,
		Symptom: true,
		Weak:    true,
		Subject: "the custom resource, as NAME or NAMESPACE/NAME",
		Evidence: "A custom resource's conditions or phase report a failure, or it has not been ready or been acted on for five minutes. " +
			"More than three of one kind are one finding",
		Reads:  custom.Reads(),
		Detect: detectNotReady,
	})
}

const (
	// recentRun is how long a run that has failed is news.
	recentRun = time.Hour
	few       = 3
)

// ownRules are the kinds that the rules about operators judge, with grace periods of their own.
var ownRules = []string{"ClusterOperator.config.openshift.io", "Machine.cluster.x-k8s.io"}

func detectNotReady(_ context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
	all, err := custom.Unwell(v)
	type group struct {
		kind            string
		tenant, pending bool
	}
	var order []group
	groups := map[group][]custom.Resource{}
	age := func(r custom.Resource) time.Duration { return v.Since(cmp.Or(r.Since, r.LastWrite())) }
	all = rule.Where(all, func(r custom.Resource) bool { return !r.Ended || age(r) < recentRun })
	// An owner repeats the failure of what it owns, which says more.
	owners := map[plan.Object]bool{}
	for _, r := range all {
		owners[r.Owner] = owners[r.Owner] || r.Definite && !slices.Contains(ownRules, r.GroupVersionKind().GroupKind().String())
	}
	for _, r := range all {
		if owners[r.Object()] && r.Owner != r.Object() || slices.Contains(ownRules, r.GroupVersionKind().GroupKind().String()) {
			continue
		}
		g := group{r.Kind, ofTenant(r.Object()), !r.Definite && age(r) < workload.StartUp}
		if groups[g] == nil {
			order = append(order, g)
		}
		groups[g] = append(groups[g], r)
	}
	for _, g := range order {
		members := groups[g]
		if len(members) > few {
			found = append(found, together(v, members).InGrace(g.pending))
			continue
		}
		for _, r := range members {
			found = append(found, notReady(v, r, "").InGrace(g.pending))
		}
	}
	return found, err
}

func ofTenant(o plan.Object) bool { return o.Namespace != "" && workload.TenantNamespace(o.Namespace) }

func together(v *access.View, members []custom.Resource) plan.Diagnosis {
	var names []string
	for _, r := range members[1:] {
		names = append(names, r.Object().Subject())
	}
	return notReady(v, members[0], fmt.Sprintf("; %d more of its kind are not well either: %s", len(names), text.Some(names)))
}

func notReady(v *access.View, r custom.Resource, more string) plan.Diagnosis {
	evidence := r.Kind + " " + r.Name + ": " + r.Words
	if !r.Since.IsZero() {
		evidence += ", for " + rule.Age(v.Since(r.Since))
	}
	d := plan.Escalate(r.Object().Subject(), evidence+more, "read the log of its controller", describe(v, r.Ref))
	d = d.Affecting("whatever relies on it").Through(r.Object()).Since(r.Since).OfTenant(ofTenant(r.Object()))
	if r.Owner.Name != "" {
		d = d.Through(r.Owner)
	}
	if group := r.GroupVersionKind().Group; strings.HasSuffix(group, "vmware.com") || strings.HasSuffix(group, "cluster.x-k8s.io") {
		d = d.Blaming(plan.AnyCauseIn(rule.VCenter), plan.AnyCauseIn(rule.CSI))
	}
	return d.Blaming(workload.BlamedByRefusal(r.Words)...)
}

func describe(v *access.View, r access.Ref) string {
	args := []string{"describe", strings.ToLower(r.GroupVersionKind().GroupKind().String()), r.Name}
	if r.Namespace != "" {
		args = append(args, "-n", r.Namespace)
	}
	return v.Kubectl(args...)
}
