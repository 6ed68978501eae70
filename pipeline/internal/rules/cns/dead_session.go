package cns

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:     format.CSIDeadSession,
		System:    rule.CSI,
		Subject:   "the driver's Deployment, as NAMESPACE/NAME",
		Evidence:  "Attachments fail as not authenticated, and no login is refused",
		Remedy:    "Restart the driver if its log shows that it has tried again in the same session. Otherwise wait for its next try",
		Reads:     driverReads,
		DependsOn: []rule.System{rule.Etcd, rule.Webhooks},
		Detect:    deadSession,
	})
}

// loginTime is how long a driver that does log in again may go on logging the error of its old session.
const loginTime = time.Second

// deadSession holds back from a driver whose login is refused: a restart would end the last session that works.
func deadSession(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	state, err := inspectDriver(v)
	if err != nil || len(state.failures.Having(action.DeadSession)) == 0 {
		return nil, err
	}
	lockedOut, err := refusal(v)
	if err != nil || lockedOut != "" {
		return nil, err
	}
	// undecided is true while attachments fail, and the log does not show that the driver has kept its old session.
	var failing action.VolumeErrors
	var kept bool
	undecided := func(c client.Client) (bool, error) {
		all, err := action.ListVolumeErrors(ctx, c)
		if err != nil {
			return false, err
		}
		failing = all.Having(action.DeadSession)
		times, err := state.logged(ctx, v, action.DeadSession)
		kept = len(times) > 0 && times[len(times)-1].Sub(times[0]) >= loginTime
		return len(failing) > 0 && !kept, err
	}
	_, err = v.Persists(ctx, undecided)
	if len(failing) == 0 {
		return nil, err
	}
	evidence := fmt.Sprintf("%q is the error of %s, and no login has been refused", action.DeadSession,
		text.Count(len(failing), "attachment"))
	steps := []plan.Step{plan.Do(action.AwaitSession{}, "wait for the attachments", "their errors going is the proof").Lasting()}
	if kept {
		evidence += "; the driver's log shows that it keeps trying in that session"
		restart := plan.Do(action.Replace(state.pods...), "restart the CSI controller", "only a new process lets go of the old session")
		steps = append([]plan.Step{restart}, steps...)
	} else {
		evidence += "; the driver's log shows no second try, so it may log in again by itself"
	}
	d := plan.Repair(format.CSIDeadSession, driverSubject, evidence, steps...)
	d = d.Affecting("every volume that has to be attached or detached").Through(state.chain(action.DeadSession)...)
	return []plan.Diagnosis{d}, err
}
