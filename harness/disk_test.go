package harness

import (
	"errors"
	"syscall"
	"testing"
)

func TestADiskThatWasFullOnlyBrieflyIsNoticed(t *testing.T) {
	for lastWords, want := range map[string]error{
		"failed to commit tx: no space left on device": syscall.ENOSPC,
		"failed to commit tx: input/output error":      nil,
	} {
		r := &run{evidence: &evidence{excuses: []string{lastWords}}}
		r.Logs = t.TempDir()
		if got := r.fullDisk(t.Context()); !errors.Is(got, want) {
			t.Errorf("after %q, got %v, want %v", lastWords, got, want)
		}
	}
}
