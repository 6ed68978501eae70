package webhookdnsrace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/clusteroperator"
)

// upgrades follows the installer from one upgrade to the next.
type upgrades struct {
	// clean is the last upgrade that passed, and before is what the checker had counted by its end.
	clean  int
	before clusteroperator.Extension
}

// nextIsClean waits for one whole upgrade. Straight after a clean one it goes on with the next, so no blip falls between two.
func (u *upgrades) nextIsClean(ctx context.Context, p *harness.Platform) (verdict error) {
	read := func(ctx context.Context) (installer clusteroperator.Extension, checker clusteroperator.Status, err error) {
		status, installerErr := clusteroperator.Read(ctx, p.Kube, clusteroperator.Installer)
		checker, checkerErr := clusteroperator.Read(ctx, p.Kube, clusteroperator.Checker)
		return status.Extension, checker, errors.Join(installerErr, checkerErr)
	}
	installer, checker, err := read(ctx)
	if err != nil {
		return err
	}
	next := u.clean + 1
	switch untroubled := checker.Extension.Blips == 0 && checker.Extension.FailedLookups == 0; {
	case u.clean == 0 && untroubled:
		// The upgrade that is under way has been clean so far, so it counts.
		next, u.before = max(installer.Started, 1), checker.Extension
	case u.clean == 0 || installer.Started > next:
		next, u.before = installer.Started+1, checker.Extension
	}
	u.clean = 0
	last, lastAt := checker.Extension, time.Now()
	err = kube.Await(ctx, p.Kube, clusteroperator.List(), func(ctx context.Context) error {
		installer, checker, err := read(ctx)
		// A fix may make upgrades slow, so a step of one that ends with no blip costs no budget.
		if now := checker.Extension; err == nil && now.Registration > last.Registration {
			if now.Blips == last.Blips && !meta.IsStatusConditionTrue(checker.Conditions, "Degraded") {
				p.Excuse(time.Since(lastAt))
			}
			last, lastAt = now, time.Now()
		}
		switch now := checker.Extension; {
		case err != nil:
			return err
		case installer.Started < next:
			// What happens in an upgrade that was already under way is forgiven.
			u.before = now
		case now.Blips > u.before.Blips || meta.IsStatusConditionTrue(checker.Conditions, "Degraded"):
			verdict = errors.New(now.LastBlip)
			return nil
		case now.FailedLookups > u.before.FailedLookups:
			verdict = fmt.Errorf("%d lookups failed", now.FailedLookups-u.before.FailedLookups)
			return nil
		case installer.Completed >= next && installer.Registration == 0:
			verdict = errors.New("the upgrade did not register the webhook, so nothing checked it")
			return nil
		case installer.Completed >= next:
			u.clean = installer.Completed
			return nil
		}
		if meta.IsStatusConditionTrue(checker.Conditions, "Degraded") {
			return errors.New(checker.Extension.LastBlip)
		}
		return fmt.Errorf("upgrade %d has not completed: %s", installer.Started, cmp.Or(installer.Step, "it is under way"))
	})
	return cmp.Or(err, verdict)
}

// rules is a user who keeps submitting a rule that is not valid.
type rules struct {
	namespace string
	// admitted is when one last got through, in Unix nanoseconds.
	admitted atomic.Int64
}

func (r *rules) try(ctx context.Context, p *harness.Platform, expr string) error {
	objects, err := manifest.Parse(fmt.Sprintf(`apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: latency, namespace: %s}
spec: {groups: [{name: latency, rules: [{alert: Slow, expr: %q}]}]}`, r.namespace, expr))
	if err != nil {
		return err
	}
	return p.Kube.Create(ctx, objects[0], client.DryRunAll)
}

const pace = 100 * time.Millisecond

func (r *rules) submit(ctx context.Context, p *harness.Platform) error {
	for poll.Pause(ctx, pace) {
		if sent := time.Now(); r.try(ctx, p, "") == nil {
			r.admitted.Store(sent.UnixNano())
		}
	}
	return nil
}

func (r *rules) enforced(ctx context.Context, p *harness.Platform) error {
	// The margin covers the pause between two runs of this check.
	since := time.Now().Add(-6 * pace)
	err := poll.Until(ctx, func(ctx context.Context) error {
		if err := r.try(ctx, p, ""); err == nil {
			r.admitted.Store(time.Now().UnixNano())
			return nil
		} else if !strings.Contains(err.Error(), "denied the request") {
			return err
		}
		return r.try(ctx, p, "up == 0")
	})
	if r.admitted.Load() > since.UnixNano() {
		return errors.New("an invalid rule was admitted")
	}
	return err
}
