// Package gotest_test judges a runbook from a team's own tests. It needs relapse on PATH, or named in RELAPSE_BINARY.
package gotest_test

import (
	"testing"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/scenarios"
)

func TestRunbookRecoversADeadWebhook(t *testing.T) {
	scenario, err := scenarios.Find("dead-webhook")
	if err != nil {
		t.Fatal(err)
	}
	result, err := harness.Run(t.Context(), scenario, harness.Options{Exec: "../runbook/fix.sh", Seed: 3, Logs: t.ArtifactDir()})
	if err != nil {
		t.Fatal(err)
	}
	if result.Verdict != harness.Pass || len(result.Score.Missed) > 0 {
		t.Errorf("%s: %s; missed %q", result.Result(), result.Explanation, result.Score.Missed)
	}
}
