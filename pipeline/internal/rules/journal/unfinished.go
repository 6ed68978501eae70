// Package journal has the rules about heal's own journal.
package journal

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.HealUnfinished,
		System:   rule.Journal,
		Subject:  "the subject of the plan that was begun",
		Evidence: "The journal has a plan that was begun and not finished",
		Remedy:   "Run `heal` again",
		Reads:    []string{"configmaps"},
		Detect:   unfinishedHeal,
	})
}

// unfinishedHeal finds what no detector can: a driver at zero or a webhook at Ignore that a killed heal left so.
func unfinishedHeal(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	store := journal.Open(v.Systems, nil)
	if err := store.Load(ctx); err != nil || store.Open == nil {
		return nil, cmp.Or(err, store.Unread)
	}
	open := store.Open
	evidence := fmt.Sprintf("a heal began at %s, and has got as far as %q", open.Began.Format(time.RFC3339), open.Plan.Steps[open.Step].Name)
	return []plan.Diagnosis{plan.Escalate(format.HealUnfinished, open.Plan.Findings[0].Subject, evidence, "unless it is still running, heal again to finish it",
		"relapse heal --allow disruptive").Affecting(open.Plan.Affected)}, nil
}
