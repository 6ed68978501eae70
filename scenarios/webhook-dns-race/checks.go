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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/clusteroperator"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// upgrades is a user who upgrades the cluster.
type upgrades struct {
	// unjudged is an upgrade that has been begun for the next check to judge, or 0.
	unjudged atomic.Int64
}

// request asks for one more upgrade than have begun, and returns its number.
func request(ctx context.Context, p *harness.Platform) (int, error) {
	installer, err := clusteroperator.Read(ctx, p.Kube, clusteroperator.Installer)
	if err != nil {
		return 0, err
	}
	next := installer.Extension.Started + 1
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, clusteroperator.DesiredUpgrade, next)
	return next, p.Kube.Patch(ctx, clusteroperator.Named(clusteroperator.Installer), client.RawPatch(types.MergePatchType, patch))
}

func awaitStart(ctx context.Context, p *harness.Platform, upgrade int) error {
	return clusteroperator.Await(ctx, p.Kube, clusteroperator.Installer, func(installer clusteroperator.Status) error {
		if installer.Extension.Started < upgrade {
			return underWay(installer.Extension)
		}
		return nil
	})
}

func underWay(installer clusteroperator.Extension) error {
	return fmt.Errorf("upgrade %d has not completed: %s", installer.Started, cmp.Or(installer.Step, "it is under way"))
}

// provoke starts an upgrade. With DNS down, one that had begun by itself never ends, and is taken in its place.
func (in *incident) provoke(ctx context.Context, p *harness.Platform) error {
	next, err := request(ctx, p)
	if err != nil {
		return err
	}
	list := clusteroperator.List()
	return kube.AwaitList(ctx, p.Kube, list, func() error {
		now, err := operatorsIn(list)
		stuck := in.cause == format.ClusterDNSDown && now.degraded
		if err != nil || now.installer.Started < next && !stuck {
			return cmp.Or(err, underWay(now.installer))
		}
		in.upgrades.unjudged.Store(int64(now.installer.Started))
		return nil
	})
}

// operators is the status of both.
type operators struct {
	installer, checker clusteroperator.Extension
	degraded           bool
}

func operatorsIn(list *unstructured.UnstructuredList) (o operators, _ error) {
	for _, item := range list.Items {
		status, err := clusteroperator.StatusOf(&item)
		if err != nil {
			return o, err
		}
		switch item.GetName() {
		case clusteroperator.Installer:
			o.installer = status.Extension
		case clusteroperator.Checker:
			o.checker, o.degraded = status.Extension, meta.IsStatusConditionTrue(status.Conditions, "Degraded")
		}
	}
	return o, nil
}

// nextIsClean follows one whole upgrade. What happens in one that was already under way is forgiven.
func (u *upgrades) nextIsClean(ctx context.Context, p *harness.Platform) (verdict error) {
	var err error
	next := int(u.unjudged.Swap(0))
	if next == 0 {
		next, err = request(ctx, p)
	}
	if err != nil {
		return err
	}
	var before *clusteroperator.Extension
	var last clusteroperator.Extension
	list, lastAt := clusteroperator.List(), time.Now()
	err = kube.AwaitList(ctx, p.Kube, list, func() error {
		now, err := operatorsIn(list)
		if err != nil {
			return err
		}
		// A fix may make upgrades slow, so a step of one that ends with no blip costs no budget.
		if now.checker.Registration > last.Registration {
			if now.checker.Blips == last.Blips && !now.degraded {
				p.Excuse(time.Since(lastAt))
			}
			last, lastAt = now.checker, time.Now()
		}
		if before == nil && now.installer.Started >= next {
			before = &now.installer
		}
		switch {
		case before == nil && now.degraded:
			return errors.New(now.checker.LastBlip)
		case before == nil:
			return underWay(now.installer)
		case now.degraded || now.checker.Blips > before.Blips:
			verdict = errors.New(now.checker.LastBlip)
		case now.checker.FailedLookups > before.FailedLookups:
			verdict = fmt.Errorf("%d lookups failed", now.checker.FailedLookups-before.FailedLookups)
		case now.installer.Completed < next:
			return underWay(now.installer)
		case now.installer.Registration == 0:
			verdict = errors.New("the upgrade did not register the webhook, so nothing checked it")
		}
		return nil
	})
	return cmp.Or(err, verdict)
}

// rules is a user who submits alerting rules.
type rules struct{ namespace string }

func (r rules) try(ctx context.Context, p *harness.Platform, expr string) error {
	objects, err := manifest.Parse(fmt.Sprintf(`apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: latency, namespace: %s}
spec: {groups: [{name: latency, rules: [{alert: Slow, expr: %q}]}]}`, r.namespace, expr))
	if err != nil {
		return err
	}
	return p.Kube.Create(ctx, objects[0], client.DryRunAll)
}

// enforced waits out a moment in which the webhook cannot be reached, since the other check judges those.
func (r rules) enforced(ctx context.Context, p *harness.Platform) (verdict error) {
	err := poll.Until(ctx, func(ctx context.Context) error {
		err := r.try(ctx, p, "")
		switch {
		case err == nil:
			verdict = errors.New("an invalid rule was admitted")
			return nil
		case !strings.Contains(err.Error(), "denied the request"):
			return err
		}
		return r.try(ctx, p, "up == 0")
	})
	return cmp.Or(err, verdict)
}
