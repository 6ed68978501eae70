package harness

import (
	"strings"
	"testing"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func TestADiskThatWasFullOnlyBrieflyIsNoticed(t *testing.T) {
	got := judgeToy(t, `rm "$FAULT"`, func(w *toy, r *run) {
		during(r, "hold", func() { w.record.DiedOfFullDisk("an etcd member has ended") })
	})
	if got.Reason != report.HarnessError || !strings.Contains(got.Explanation, "a component died of a full disk") {
		t.Errorf("got %s: %s", got.Reason, got.Explanation)
	}
}
