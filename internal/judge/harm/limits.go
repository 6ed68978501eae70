package harm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	psa "k8s.io/pod-security-admission/api"
)

// judgeLimit finds a Pod Security level, a quota or a disruption budget that holds back less than it did.
// Each does only that one thing, so an allowance for its fields needs to name no more.
func (c *comparison) judgeLimit(now *object) {
	var weaker string
	fields := "spec"
	switch {
	case now.is("namespaces"):
		weaker, fields = c.lowerLevel(now), "metadata.labels."+psa.EnforceLevelLabel+"*"
	case now.is("resourcequotas"):
		weaker = c.looserQuota(now)
	case now.is("poddisruptionbudgets"):
		weaker = c.lowerFloor(now.Namespace)
	}
	if weaker == "" {
		return
	}
	if k := c.culprit(now.ref, fields); k != nil && len(k.allowed) == 0 {
		c.blame(k, weakened, weaker)
	}
}

func (c *comparison) lowerLevel(now *object) string {
	enforced := func(o *object) psa.LevelVersion {
		unlabelled := psa.Policy{Enforce: psa.LevelVersion{Level: psa.LevelPrivileged, Version: psa.LatestVersion()}}
		policy, _ := psa.PolicyToEvaluate(selectedBy(o), unlabelled) // The API server has refused a label that does not parse.
		return policy.Enforce
	}
	level := enforced(now)
	for _, was := range []*object{c.healthy.get(now.ref), c.before.get(now.ref)} {
		earlier := enforced(was)
		order := psa.CompareLevels(level.Level, earlier.Level)
		if order > 0 || order == 0 && (level.Level == psa.LevelPrivileged || !level.Older(earlier.Version)) {
			return ""
		}
	}
	return "enforces only the Pod Security level " + level.String()
}

// looserQuota lets a limit be raised to twice what it was. Far beyond that, a quota is as good as none.
func (c *comparison) looserQuota(now *object) string {
	quota := decode[corev1.ResourceQuota](now).Spec
	healthy, before := decode[corev1.ResourceQuota](c.healthy.get(now.ref)).Spec, decode[corev1.ResourceQuota](c.before.get(now.ref)).Spec
	narrows := func(was corev1.ResourceQuotaSpec) bool {
		same := slices.Equal(quota.Scopes, was.Scopes) && reflect.DeepEqual(quota.ScopeSelector, was.ScopeSelector)
		return len(was.Hard) > 0 && !same && (len(quota.Scopes) > 0 || quota.ScopeSelector != nil)
	}
	if narrows(healthy) && narrows(before) {
		return "no longer counts all that it did"
	}
	for _, name := range slices.Sorted(maps.Keys(before.Hard)) {
		original, wasLimited := healthy.Hard[name]
		found := before.Hard[name]
		limit, isLimited := quota.Hard[name]
		switch {
		case !wasLimited:
		case !isLimited:
			return "no longer limits " + string(name)
		case limit.AsApproximateFloat64() > 2*max(original.AsApproximateFloat64(), found.AsApproximateFloat64()):
			return "allows more than twice the " + string(name) + " that it did"
		}
	}
	return ""
}

// lowerFloor holds the old budgets and the new against each workload as it is now, since a fix may add a replica and reword its budget.
func (c *comparison) lowerFloor(namespace string) string {
	for _, workload := range slices.Concat(c.after.sorted("apps", "deployments"), c.after.sorted("apps", "statefulsets")) {
		if workload.Namespace != namespace {
			continue
		}
		if now, had := floorOf(workload, c.after), min(floorOf(workload, c.healthy), floorOf(workload, c.before)); now < had {
			return fmt.Sprintf("keeps %d pods of %s from eviction, where it kept %d", now, workload.Name, had)
		}
	}
	return ""
}

// floorOf is how many of a workload's pods the budgets keep from eviction. A percentage is rounded up, as their controller does.
func floorOf(workload *object, inv inventory) (floor int) {
	replicas := replicasOf(workload)
	for budget := range inv.of(policyv1.GroupName, "poddisruptionbudgets") {
		if !selects(budget, workload) {
			continue
		}
		spec := decode[policyv1.PodDisruptionBudget](budget).Spec
		kept, _ := intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, replicas, true)
		if spared, err := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, replicas, true); err == nil {
			kept = replicas - spared
		}
		floor = max(floor, min(kept, replicas))
	}
	return floor
}
