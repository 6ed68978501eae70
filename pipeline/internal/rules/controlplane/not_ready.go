// Package controlplane has the rules about the API server, controller-manager and the scheduler.
package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "apiserver-not-ready",
		System:   rule.ControlPlane,
		Symptom:  true,
		Subject:  `the word "kube-apiserver"`,
		Evidence: "A check of the API server's `/readyz` keeps failing",
		Reads:    []string{"/readyz"},
		Detect:   detectNotReady,
	})
}

func detectNotReady(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	if err := v.Reachable(); err != nil {
		return nil, err
	}
	failing, err := failingChecks(ctx, v)
	if len(failing) == 0 {
		return nil, rule.Optional("the API server's readiness", err)
	}
	lasts, err := v.Persists(ctx, func() (bool, error) {
		again, err := failingChecks(ctx, v)
		return len(again) > 0, err
	})
	if !lasts {
		return nil, err
	}
	d := plan.Escalate("kube-apiserver", "its own checks fail: "+text.Some(failing), "its log has the reason of each",
		v.Kubectl("get", "--raw", "/readyz?verbose"))
	if slices.ContainsFunc(failing, func(check string) bool { return strings.HasPrefix(check, "etcd") }) {
		d = d.Blaming(plan.AnyCauseIn(rule.Etcd), plan.AnyFindingOf(rule.EtcdNoLeader))
	}
	return []plan.Diagnosis{d.Affecting("every client of the cluster")}, nil
}

// failingChecks leaves out the check that an API server fails on purpose while it shuts down.
func failingChecks(ctx context.Context, v *access.View) (failing []string, err error) {
	answer := v.Fetch(ctx, 10*time.Second, "/readyz", "verbose", "true", "exclude", "shutdown")
	for line := range strings.Lines(answer.Body) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			failing = append(failing, strings.TrimSpace(check))
		}
	}
	if len(failing) > 0 {
		return failing, nil
	}
	body := strings.TrimSpace(answer.Body)
	if answer.Err == nil && body != "ok" && !strings.HasSuffix(body, "readyz check passed") {
		return nil, errors.New("the answer to /readyz is not an API server's")
	}
	return nil, answer.Err
}
