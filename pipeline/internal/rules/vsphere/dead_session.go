package vsphere

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.CSIDeadSession,
		System:   rule.CSI,
		Subject:  "the driver's Deployment, as NAMESPACE/NAME",
		Evidence: "Attachments fail as not authenticated, and no login is refused",
		Remedy: "Restart the driver one pod at a time, if its log shows that it has lately tried again in the same session. " +
			"Otherwise wait for its next try",
		Reads:     driverReads,
		DependsOn: []rule.System{rule.Etcd, rule.Webhooks},
		Detect:    deadSession,
	})
}

// loginTime is how long a driver that does log in again may go on logging the error of its old session.
const loginTime = time.Second

// twoRetries is how long ago the driver may have made the try before its last, since it waits up to five minutes between them.
const twoRetries = 11 * time.Minute

// deadSession holds back from a driver whose login is refused: a restart would end the last session that works.
func deadSession(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	state, err := inspectDriver(v)
	if err != nil || len(volume.WithError(state.attachments, action.DeadSession)) == 0 {
		return nil, err
	}
	lockedOut, err := refusal(v)
	if err != nil || lockedOut != "" {
		return nil, err
	}
	// undecided is true while attachments fail, and the log does not show that the driver has kept its old session.
	var failing []volume.Attachment
	var stuck, idle []corev1.Pod
	undecided := func() (bool, error) {
		all, err := volume.List(ctx, v.Systems)
		if err != nil {
			return false, err
		}
		failing = volume.WithError(all, action.DeadSession)
		stuck, idle = nil, nil
		for _, pod := range state.pods {
			times, err := logged(ctx, v, pod, action.DeadSession, twoRetries)
			if err != nil {
				return false, err
			}
			if len(times) > 0 && times[len(times)-1].Sub(times[0]) >= loginTime {
				stuck = append(stuck, pod)
			} else {
				idle = append(idle, pod)
			}
		}
		return len(failing) > 0 && len(stuck) == 0, nil
	}
	_, err = v.Persists(ctx, undecided)
	if len(failing) == 0 {
		return nil, err
	}
	evidence := fmt.Sprintf("%q is the error of %s, and no login has been refused", action.DeadSession,
		text.Count(len(failing), "attachment"))
	steps := []plan.Step{plan.Do(action.AwaitSession{}, "wait for the attachments", "their errors going is the proof").Lasting()}
	if len(stuck) > 0 {
		evidence += "; the driver's log shows that it keeps trying in that session"
		// The leader goes last, so that it hands over to a new process.
		pods := action.Replace(append(idle, stuck...)...)
		restart := plan.Do(pods, "restart the CSI controller", "only a new process lets go of the old session")
		steps = append([]plan.Step{restart}, steps...)
	} else {
		evidence += "; the driver's log shows no second try, so it may log in again by itself"
	}
	d := plan.Repair(driverSubject, evidence, steps...)
	d = d.Affecting("every volume that has to be attached or detached").Through(state.chain(action.DeadSession)...)
	return []plan.Diagnosis{d}, err
}
