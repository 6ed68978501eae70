// Package volumes has the rules about volumes that cannot be provisioned, attached or detached, whatever their driver.
package volumes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.AttachmentStuck,
		System:   rule.Volumes,
		Symptom:  true,
		Subject:  "the first such attachment's name, or NAMESPACE/NAME",
		Evidence: "Attaching or detaching volumes keeps failing, or has not finished in five minutes",
		Reads:    volume.Reads(),
		Detect:   detectAttachments,
	})
}

const patience = 5 * time.Minute

func detectAttachments(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := volume.Attachments(v)
	stuck := rule.Where(all, func(a volume.Attachment) bool { return a.Pending() && v.Since(a.Since) > patience })
	// vCenter's queue fills in any burst of work and empties by itself, so that error counts only once it is old.
	failing := func(a volume.Attachment) bool { return a.Failing() && !strings.Contains(a.Error, action.Overloaded) }
	if len(stuck) == 0 && slices.ContainsFunc(all, failing) {
		var later []volume.Attachment
		later, err = volume.Later(v)
		before := volume.Objects(rule.Where(all, failing))
		stuck = rule.Where(later, func(a volume.Attachment) bool { return failing(a) && slices.Contains(before, a.Object) })
	}
	if len(stuck) == 0 {
		return nil, err
	}
	first, verb := stuck[0], "attach"
	if first.Detaching {
		verb = "detach"
	}
	evidence := fmt.Sprintf("%d of %d attachments are stuck. This one has been trying to %s %s for %s: %s", len(stuck), len(all), verb,
		first.Volume,
		rule.Age(v.Since(first.Since)), cmp.Or(first.Error, "its driver has not answered"))
	d := plan.Escalate(first.Subject(), evidence,
		"read the log of the CSI controller. Remove the attachment's finalizer only if the storage shows that the volume is detached",
		first.Describe(v))
	d = d.Affecting("the pods that need those volumes").Through(volume.Objects(stuck)...)
	return []plan.Diagnosis{d.Blaming(plan.AnyCauseIn(rule.CSI), plan.AnyCauseIn(rule.VCenter),
		plan.Object{Kind: "Node", Name: first.Node})}, err
}
