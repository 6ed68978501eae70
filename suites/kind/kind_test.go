//go:build kind

// Package kind_test runs on the kind backend. make test-kind runs it.
package kind_test

import (
	"cmp"
	"context"
	"os"
	"testing"

	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/scenarios"
)

// relapse makes its own clusters, so the environment is given none, and never reads the user's kubeconfig.
var environment = env.New()

func TestMain(m *testing.M) { os.Exit(environment.Run(m)) }

func options(t *testing.T) harness.Options {
	return harness.Options{Backend: harness.Kind, NodeImage: os.Getenv("NODE_IMAGE"), Logs: t.ArtifactDir()}
}

// findEngine gives the engine that the runs use, which is the one that has the node image.
func findEngine(ctx context.Context) (engine.Engine, error) {
	return engine.Ready(ctx, cmp.Or(os.Getenv("NODE_IMAGE"), engine.DefaultNodeImage))
}

func TestThePipelineRecoversEachIncident(t *testing.T) {
	// Each takes a minute.
	for _, name := range []string{"cns-flood", "dead-webhook", "etcd-tls", "webhook-dns-race", "kube-dns-overlay"} {
		s, err := scenarios.Find(name)
		if err != nil {
			t.Fatal(err)
		}
		environment.Test(t, features.New(s.Name).Assess("recovers and leaves no cluster", func(ctx context.Context, t *testing.T, _ *envconf.Config) context.Context {
			result, err := harness.Run(ctx, s, options(t))
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("%s (%s) in %.0fs: %s", result.Verdict, result.Reason, result.Seconds, result.Symptom)
			if result.Reason != report.Recovered || len(result.Score.Missed)+len(result.Score.False)+len(result.Warnings) > 0 || len(result.Actions) == 0 {
				t.Errorf("%s\nscore %+v, warnings %q, %d actions", result.Explanation, result.Score, result.Warnings, len(result.Actions))
			}
			expectNoAbandonedCluster(ctx, t)
			return ctx
		}).Feature())
	}
}

func expectNoAbandonedCluster(ctx context.Context, t *testing.T) {
	t.Helper()
	e, err := findEngine(ctx)
	if err != nil {
		t.Fatal(err)
	}
	clusters, err := e.Clusters(ctx)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range clusters {
		if !rundir.Live(c.Folder) {
			t.Errorf("cluster %s was left behind", c.Name)
		}
	}
}
