// Package rules is the list of every rule. Each folder below it holds the rules of one system, one in each file.
package rules

import (
	"cmp"
	"slices"
	"sync"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

var ordered = sync.OnceValue(func() []rule.Rule { return order(rule.Registered()) })

// All lists the rules, each after the rules that it depends on.
func All() []rule.Rule { return slices.Clone(ordered()) }

// Find returns the rule of a cause, or an empty rule if there is none.
func Find(cause format.Cause) rule.Rule {
	for _, r := range ordered() {
		if r.Cause == cause {
			return r
		}
	}
	return rule.Rule{}
}

// order sorts by dependency, and otherwise by system and cause. A test makes sure that the dependencies have no cycle.
func order(all []rule.Rule) (sorted []rule.Rule) {
	slices.SortStableFunc(all, func(a, b rule.Rule) int {
		return cmp.Or(cmp.Compare(a.System, b.System), cmp.Compare(a.Cause, b.Cause))
	})
	visited := make([]bool, len(all))
	var visit func(int)
	visit = func(i int) {
		if visited[i] {
			return
		}
		visited[i] = true
		for j, other := range all {
			if all[i].Needs(other) {
				visit(j)
			}
		}
		sorted = append(sorted, all[i])
	}
	for i := range all {
		visit(i)
	}
	return sorted
}
