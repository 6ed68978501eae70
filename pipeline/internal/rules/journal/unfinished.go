// Package journal has the rules about heal's own journal.
package journal

import (
	"context"
	"errors"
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
		Subject:  `the subject of the plan that was begun, or the word "journal"`,
		Evidence: "The journal has a plan that was begun and not finished, or no copy of the journal can be read",
		Remedy:   "Run `heal` again. With no journal, put right what the finding lists, and run `heal --abandon`",
		Reads: []string{
			"configmaps", "deployments.apps",
			"mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io",
		},
		Detect: unfinishedHeal,
	})
}

// unfinishedHeal finds what no other rule can: a driver at zero or a webhook at Ignore that a killed heal left so.
func unfinishedHeal(ctx context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	if v.Capture != nil {
		return nil, access.NotCaptured("heal's journal")
	}
	store := journal.Open(v.Systems, nil)
	if err := store.Load(ctx); err != nil {
		return nil, err
	}
	if store.Lost {
		return []plan.Diagnosis{store.DescribeLoss(ctx)}, store.Unread
	}
	for _, open := range store.Unfinished() {
		step := open.Plan.Steps[open.Step]
		evidence := fmt.Sprintf("a heal began at %s, and has got as far as %q", open.Began.Format(time.RFC3339), step.Name)
		found = append(found, plan.Escalate(open.Plan.Findings[0].Subject, evidence,
			"unless it is still running, heal again to finish it", "relapse heal --allow disruptive").Affecting(open.Plan.Affected))
	}
	err = store.Unread
	for _, damage := range store.Damaged {
		err = errors.Join(err, plan.Unseen("one copy is damaged, and the other was read: "+damage.Error()))
	}
	return found, err
}
