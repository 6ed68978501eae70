//go:build kind

package kind_test

import (
	"context"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/e2e-framework/klient"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/scenarios"
)

// TestOurRunbook shows a team's own e2e-framework test: relapse judges their
// remediation, and they then make assertions of their own on the same cluster.
func TestOurRunbook(t *testing.T) {
	scenario, err := scenarios.Find("dead-webhook")
	if err != nil {
		t.Fatal(err)
	}
	environment.Test(t, features.New("our runbook").Assess("brings the injector back, with two replicas", func(ctx context.Context, t *testing.T, _ *envconf.Config) context.Context {
		o := options(t)
		o.Exec = "kubectl scale deployment -n vault vault-agent-injector --replicas=2"
		o.Keep = func(_ harness.Result, entrance harness.Entrance) {
			var injector appsv1.Deployment
			client, err := klient.NewWithKubeConfigFile(entrance.Kubeconfig)
			if err == nil {
				err = client.Resources().Get(ctx, "vault-agent-injector", "vault", &injector)
			}
			if err != nil || injector.Status.Replicas != 2 {
				t.Errorf("the injector has %d replicas (%v), want 2", injector.Status.Replicas, err)
			}
		}
		if result, err := harness.Run(ctx, scenario, o); err != nil || result.Verdict != "pass" {
			t.Errorf("%s (%s): %s %v", result.Verdict, result.Reason, result.Explanation, err)
		}
		return ctx
	}).Feature())
}
