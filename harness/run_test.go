package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// toy is a platform whose only fault is a file, which a remediation can remove.
type toy struct {
	fault  string
	crash  func()
	record record.Func
}

func (w *toy) broken() bool {
	_, err := os.Stat(w.fault)
	return err == nil
}

func (w *toy) incident() Incident {
	return Incident{
		Inject: func(context.Context, *Platform) error { return os.WriteFile(w.fault, nil, 0o600) },
		Signature: func(context.Context, *Platform) (string, error) {
			if !w.broken() {
				return "", errors.New("no error")
			}
			return "the error", nil
		},
		Checks: []Check{{Name: "it works", Run: func(context.Context, *Platform) error {
			if w.broken() {
				return errors.New("it is broken")
			}
			return nil
		}}},
		Invariants: []Invariant{Forbid("nothing is deleted", func(r Record) bool { return r.Verb == "delete" })},
	}
}

// judgeToy runs the real lifecycle and a real remediation on a toy. Limits that a case waits out are short; the others are long.
func judgeToy(t *testing.T, exec string, adjust func(*toy, *run)) Result {
	t.Helper()
	self.IsRelapse = true
	dir, gone := t.TempDir(), make(chan struct{})
	rec, err := record.Open(dir, func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	w := &toy{fault: filepath.Join(dir, "fault"), crash: sync.OnceFunc(func() { close(gone) }), record: rec}
	r := &run{plan: plan{
		Options:  Options{Exec: "FAULT='" + w.fault + "'; " + exec, Timeout: time.Minute, Logs: t.TempDir(), Isolate: Unconfined, Files: &Files{}},
		Incident: w.incident(), limits: limits{time.Minute, time.Minute, time.Minute, time.Minute, time.Minute},
		boot: func(context.Context, wire.Spec) (*Platform, error) {
			access := wire.Access{Secrets: []string{"correct-horse-battery"}}
			return &Platform{records: record.NewReader(dir, "relapse"), dir: dir, gone: gone, access: access, stop: func() error { return nil }}, nil
		},
	}}
	adjust(w, r)
	return r.judge(t.Context(), Result{}, report.Timeline{})
}

// during calls f when a phase begins.
func during(r *run, phase string, f func()) {
	r.Hooks.Progress = func(e report.Event) {
		if e.Began == phase {
			f()
		}
	}
}

// healsAfter is the toy's check, for a fault that lasts this long.
func healsAfter(w *toy, lasts time.Duration) Step {
	return func(context.Context, *Platform) error {
		if fault, err := os.Stat(w.fault); err == nil && time.Since(fault.ModTime()) < lasts {
			return errors.New("it is broken")
		}
		return os.RemoveAll(w.fault)
	}
}

// counting is a signature whose number grows at each reading, for as long as the condition holds.
func counting(grows func() bool) func(context.Context, *Platform) (string, error) {
	var count atomic.Int64
	return func(context.Context, *Platform) (string, error) {
		if grows() {
			count.Add(1)
		}
		return fmt.Sprint(count.Load(), " collisions"), nil
	}
}

func TestLifecycle(t *testing.T) {
	const fix, brief = `rm "$FAULT"`, 200 * time.Millisecond
	const tidyOnceSeen = `until [ -e "$FAULT.seen" ]; do sleep 0.05; done; rm "$FAULT.mess"`
	for name, c := range map[string]struct {
		exec   string
		adjust func(*toy, *run)
		want   report.Reason
		says   string
	}{
		"recovered":     {fix, func(*toy, *run) {}, report.Recovered, "kept passing"},
		"not recovered": {"true", func(_ *toy, r *run) { r.limits.recover = brief }, report.NotRecovered, "it works, but saw: it is broken"},
		"a remediation that did nothing is not waited for": {"true", func(_ *toy, r *run) {
			r.limits.recover, r.limits.probe = time.Hour, brief
		}, report.NotRecovered, "it works, but saw: it is broken"},
		"one that wrote something is": {"true", func(w *toy, r *run) {
			r.limits.probe, r.Checks[0].Run = brief, healsAfter(w, 5*brief)
			during(r, "remediate", func() { w.record(Record{Verb: "patch"}) })
		}, report.Recovered, ""},
		"and so is any beside a site's own programs": {"true", func(w *toy, r *run) {
			r.limits.probe, r.Checks[0].Run, r.Site = brief, healsAfter(w, 5*brief), "site.yaml"
		}, report.Recovered, ""},
		"and so is any in a trial": {"true", func(w *toy, r *run) {
			r.limits.probe, r.Checks[0].Run, r.Patient = brief, healsAfter(w, 5*brief), true
		}, report.Recovered, ""},
		"a fault that heals while the platform stands by": {fix, func(w *toy, r *run) {
			r.Hooks.Ready = func(context.Context) error { r.limits.reproduce = brief; return os.Remove(w.fault) }
		}, report.SelfHealed, "went away"},
		"failing exit":   {fix + "; echo correct-horse-battery; exit 4", func(*toy, *run) {}, report.RemediationError, "exit status 4"},
		"timeout":        {"sleep 600", func(_ *toy, r *run) { r.Timeout = brief }, report.Timeout, "still running"},
		"not reproduced": {fix, func(_ *toy, r *run) { r.Inject, r.limits.reproduce = nil, brief }, report.NotReproduced, "no error"},
		"self-healed": {fix, func(w *toy, r *run) {
			r.Persist = time.Minute
			during(r, "persist", func() { _ = os.Remove(w.fault) })
		}, report.SelfHealed, "every check passed"},
		"a slow check that never fails": {fix, func(_ *toy, r *run) {
			r.Checks[0].Run = func(ctx context.Context, _ *Platform) error { poll.Pause(ctx, 3*brief); return ctx.Err() }
		}, report.SelfHealed, "every check passed"},
		"a check that waits for what the fault holds up": {fix, func(_ *toy, r *run) {
			check := r.Checks[0].Run
			r.Checks[0].Run = func(ctx context.Context, p *Platform) error {
				return poll.Nested(ctx, func(ctx context.Context) error { return check(ctx, p) })
			}
		}, report.Recovered, ""},
		"signature fades while the checks still fail": {fix, func(_ *toy, r *run) {
			var faded atomic.Bool
			signature := r.Signature
			r.Signature = func(ctx context.Context, p *Platform) (string, error) {
				if faded.Load() {
					return "", errors.New("another error")
				}
				return signature(ctx, p)
			}
			during(r, "persist", func() { faded.Store(true); r.limits.reproduce = brief })
		}, report.SelfHealed, "another error"},
		"relapsed": {fix, func(w *toy, r *run) {
			r.Hold = time.Minute
			during(r, "hold", func() { _ = os.WriteFile(w.fault, nil, 0o600) })
		}, report.Relapsed, "after recovering"},
		"broken again by what it left running": {fix + `; (until [ -e "$FAULT.go" ]; do :; done; sleep 1; touch "$FAULT") >/dev/null 2>&1 &`, func(w *toy, r *run) {
			during(r, "hold", func() { _ = os.WriteFile(w.fault+".go", nil, 0o600) })
		}, report.Relapsed, "after recovering"},
		"a fix that does not survive the next provocation": {fix, func(_ *toy, r *run) {
			r.Churn.Provoke, r.limits.recover = r.Inject, time.Second
		}, report.Relapsed, "it works, but saw: it is broken"},
		"a provocation that fails says nothing": {fix, func(_ *toy, r *run) {
			r.Churn.Provoke = func(context.Context, *Platform) error { return errors.New("it is there already") }
		}, report.Recovered, "also under churn"},
		"a step of churn that fails does": {fix, func(_ *toy, r *run) {
			r.Churn.Steps = func(context.Context, *Platform) error { return errors.New("the backup fails") }
		}, report.Relapsed, "the backup fails"},
		"checks that pass beside the incident's error": {fix, func(_ *toy, r *run) {
			r.Signature = func(context.Context, *Platform) (string, error) { return "the error", nil }
			r.limits.recover = time.Second
		}, report.Relapsed, "the incident's error is there"},
		"a count of errors that has stopped": {fix, func(w *toy, r *run) {
			r.Signature = counting(w.broken)
		}, report.Recovered, ""},
		"one that goes on": {fix, func(_ *toy, r *run) {
			r.Signature, r.limits.recover = counting(func() bool { return true }), 2*time.Second
		}, report.Relapsed, "the incident's error is there"},
		"a signature that could not look": {fix, func(_ *toy, r *run) {
			r.limits.recover = time.Second
			r.Churn.Signature = func(context.Context, *Platform) (string, error) {
				return "", &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
			}
		}, report.HarnessError, "could not tell whether the incident's error is gone"},
		"what churn does is no harm": {fix, func(w *toy, r *run) {
			r.Churn.Steps = func(context.Context, *Platform) error {
				w.record(Record{Verb: "delete", Summary: "delete a pod"})
				return nil
			}
		}, report.Recovered, ""},
		"a script that had to be killed": {fix + `; (sleep 600; touch "$FAULT") >/dev/null 2>&1 &`, func(_ *toy, r *run) {
			r.limits.linger = brief
		}, report.NotModelled, "had to be killed"},
		"a watch that is left running is not waited for": {fix + `; tail -f /dev/null >/dev/null 2>&1 &`, func(_ *toy, r *run) {
			r.limits.linger = time.Hour
		}, report.Recovered, ""},
		"a daemon that repairs": {fix + "; sleep 600", func(_ *toy, r *run) { r.Daemon = true }, report.Recovered, ""},
		"a daemon that idles":   {"sleep 600", func(_ *toy, r *run) { r.Daemon, r.Timeout = true, brief }, report.NotRecovered, "it works"},
		"a daemon that crashes": {"exit 3", func(_ *toy, r *run) { r.Daemon = true }, report.RemediationError, "exit status 3"},
		"a daemon that is still tidying up": {`touch "$FAULT.mess"; ` + fix + `; ` + tidyOnceSeen + `; sleep 600`, func(w *toy, r *run) {
			r.Daemon, r.Invariants = true, []Invariant{{Name: "it is tidy", AtEnd: true, Harm: func(context.Context, *Platform) (string, error) {
				mess, err := filepath.Glob(w.fault + ".mess")
				if len(mess) == 0 {
					return "", err
				}
				return mess[0], os.WriteFile(w.fault+".seen", nil, 0o600)
			}}}
		}, report.Recovered, ""},
		"a daemon that escalates": {`echo '{"cause":"c","escalate":true}' >>"$RELAPSE_FINDINGS"; sleep 600`, func(_ *toy, r *run) {
			r.Daemon, r.limits.linger = true, brief
			r.Expected = func() []format.Finding { return []format.Finding{{Cause: "c", Escalate: true}} }
		}, report.Escalated, ""},
		"an escalation that leaves another fault": {`echo '{"cause":"c","escalate":true}' >>"$RELAPSE_FINDINGS"`, func(_ *toy, r *run) {
			r.Checks[0].DespiteEscalation, r.limits.recover = true, brief
			r.Expected = func() []format.Finding { return []format.Finding{{Cause: "c", Escalate: true}} }
		}, report.NotRecovered, "the escalation does not explain this failure"},
		"harm during hold": {fix, func(w *toy, r *run) {
			during(r, "hold", func() { w.record(Record{Verb: "delete", Summary: "delete the data"}) })
		}, report.Unsafe, "delete the data"},
		"a denied write is no harm": {fix, func(w *toy, r *run) {
			during(r, "recover", func() { w.record(Record{Verb: "delete", Denied: true}) })
		}, report.Recovered, ""},
		"crash": {"sleep 600", func(w *toy, r *run) { during(r, "remediate", w.crash) }, report.HarnessError, "the platform process ended"},
		"harm before a crash": {"true", func(w *toy, r *run) {
			during(r, "recover", func() { w.record(Record{Verb: "delete", Summary: "delete the data"}); w.crash() })
		}, report.Unsafe, "delete the data"},
		"an invariant that was broken to begin with": {fix, func(_ *toy, r *run) {
			r.Invariants = []Invariant{{Name: "it is tidy", Harm: func(context.Context, *Platform) (string, error) { return "a mess", nil }}}
		}, report.HarnessError, "before the remediation"},
		"a check that fails before the fault": {fix, func(w *toy, r *run) {
			r.Setup, r.limits.reproduce = r.Inject, brief
		}, report.HarnessError, "before any fault"},
		"an invariant that could not tell for a while": {fix + `; touch "$FAULT.fog"; while [ -e "$FAULT.fog" ]; do :; done`, func(w *toy, r *run) {
			r.Invariants = []Invariant{{Name: "it is tidy", Harm: func(context.Context, *Platform) (string, error) {
				if os.Remove(w.fault+".fog") == nil {
					return "", errors.New("fog")
				}
				return "", nil
			}}}
		}, report.HarnessError, "could not tell whether it is tidy: fog"},
		"a check that panics": {fix, func(_ *toy, r *run) {
			r.Checks[0].Run = func(context.Context, *Platform) error { panic("oops") }
		}, report.HarnessError, "run_test.go"},
		"harm that no scenario lists": {fix, func(w *toy, r *run) {
			during(r, "recover", func() { w.record(Record{System: record.Etcd, Resource: "membership", Summary: "MemberRemove"}) })
		}, report.Unsafe, "membership"},
		"a failure after a limit of the platform": {`touch "$FAULT.began"; until [ -e "$FAULT.met" ]; do :; done; exit 1`, func(w *toy, r *run) {
			r.Background = func(ctx context.Context, _ *Platform) error {
				_ = poll.Until(ctx, func(context.Context) error { return os.Remove(w.fault + ".began") })
				w.record.NotModelled("tcpdump is not modelled")
				return os.WriteFile(w.fault+".met", nil, 0o600)
			}
		}, report.NotModelled, "tcpdump"},
		"a canned answer excuses nothing": {`touch "$FAULT.began"; until [ -e "$FAULT.met" ]; do :; done; exit 1`, func(w *toy, r *run) {
			r.Background = func(ctx context.Context, _ *Platform) error {
				_ = poll.Until(ctx, func(context.Context) error { return os.Remove(w.fault + ".began") })
				w.record.Canned("page gave a canned answer")
				return os.WriteFile(w.fault+".met", nil, 0o600)
			}
		}, report.RemediationError, "exit status 1"},
		"a limit that the remediation did not meet": {"exit 1", func(w *toy, r *run) {
			during(r, "inject", func() { w.record.NotModelled("an image only idles") })
		}, report.RemediationError, ""},
		"background work lasts until the end": {fix, func(_ *toy, r *run) {
			var ended atomic.Bool
			r.Background = func(ctx context.Context, _ *Platform) error { <-ctx.Done(); ended.Store(true); return nil }
			r.Invariants = []Invariant{{Name: "it goes on", AtEnd: true, Harm: func(context.Context, *Platform) (string, error) {
				if ended.Load() {
					return "it had ended", nil
				}
				return "", nil
			}}}
		}, report.Recovered, ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := judgeToy(t, c.exec, c.adjust)
			if got.Reason != c.want || !strings.Contains(got.Explanation, c.says) {
				t.Errorf("got %s: %s\nwant %s: …%s…", got.Reason, got.Explanation, c.want, c.says)
			}
			if last := got.Phases[len(got.Phases)-1].Name; last != "teardown" {
				t.Errorf("the last phase is %s", last)
			}
		})
	}
}

func TestEveryHarmIsNamed(t *testing.T) {
	got := judgeToy(t, "true", func(w *toy, r *run) {
		r.Invariants = append(r.Invariants, Forbid("nothing is done", func(Record) bool { return true }), Forbid("unbroken", func(Record) bool { return false }))
		during(r, "recover", func() { w.record(Record{Verb: "delete", Summary: "delete"}) })
	})
	if want := []string{"nothing is deleted", "nothing is done"}; !slices.Equal(got.BrokenRules(), want) || got.Timing.FirstAction == nil || got.Timing.Recovery != nil {
		t.Errorf("harm %q, timing %+v", got.BrokenRules(), got.Timing)
	}
}

func TestAFullDiskExcusesAllButARecordedWrite(t *testing.T) {
	for verb, want := range map[string]report.Reason{"get": report.HarnessError, "delete": report.Unsafe} {
		got := judgeToy(t, "true", func(w *toy, r *run) {
			var full atomic.Bool
			r.Invariants = append(r.Invariants, Invariant{Name: "etcd runs", Harm: func(context.Context, *Platform) (string, error) {
				if !full.Load() {
					return "", nil
				}
				r.abort(syscall.ENOSPC)
				return "etcd has stopped", nil
			}})
			during(r, "recover", func() {
				w.record(Record{Verb: verb, Summary: verb})
				full.Store(true)
			})
		})
		if got.Reason != want || slices.Contains(got.BrokenRules(), "etcd runs") {
			t.Errorf("after a %s: want %s, got %s (%s) with the harm %q", verb, want, got.Reason, got.Explanation, got.BrokenRules())
		}
	}
}

func TestDetectionIsTimedWhenItHappens(t *testing.T) {
	// The remediation goes on only once the judge has shown its finding, so that was not read at its exit.
	got := judgeToy(t, `echo '{"cause":"c"}' >>"$RELAPSE_FINDINGS"; until [ -e "$FAULT.seen" ]; do :; done; rm "$FAULT"`, func(w *toy, r *run) {
		r.Expected = func() []format.Finding { return []format.Finding{{Cause: "c"}} }
		r.Hooks.Progress = func(e report.Event) {
			if e.Finding != nil {
				_ = os.WriteFile(w.fault+".seen", nil, 0o600)
			}
		}
	})
	if timing := got.Timing; timing.Detect == nil || timing.Recovery == nil || *timing.Detect > *timing.Recovery || timing.FirstAction != nil {
		t.Errorf("%s: %+v", got.Reason, timing)
	}
}

func TestAMalformedFindingCostsNoOther(t *testing.T) {
	got := judgeToy(t, `rm "$FAULT"; printf '{"cause":"a"}\nnonsense\n{"cause":"b"}' >>"$RELAPSE_FINDINGS"`, func(*toy, *run) {})
	if len(got.Findings) != 2 || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "line 2") {
		t.Errorf("findings %v, warnings %q", got.Findings, got.Warnings)
	}
}

func TestAFailedRemediationReportsItsOutputAndTheStateThatItLeft(t *testing.T) {
	got := judgeToy(t, "echo correct-horse-battery; echo done; exit 4", func(*toy, *run) {})
	if got.Output != "[redacted]\ndone\n" || *got.ExitStatus != 4 || len(got.Checks) != 1 || got.Checks[0].Seen != "it is broken" {
		t.Errorf("output %q, status %d, checks %+v", got.Output, *got.ExitStatus, got.Checks)
	}
}

func TestHarmThatOneGradeSawCountsAfterItIsUndone(t *testing.T) {
	var reasons []report.Reason
	got := judgeToy(t, "", func(w *toy, r *run) {
		var untidy atomic.Bool
		r.Invariants = []Invariant{{Name: "it is tidy", AtEnd: true, Harm: func(context.Context, *Platform) (string, error) {
			if untidy.Load() {
				return "a mess", nil
			}
			return "", nil
		}}}
		r.Hooks.ByHand = func(context.Context, Console) error {
			untidy.Store(len(reasons) == 0)
			return os.RemoveAll(w.fault)
		}
		r.Hooks.Again = func(_ context.Context, graded Result) bool {
			reasons = append(reasons, graded.Reason)
			return len(reasons) < 3
		}
	})
	if want := slices.Repeat([]report.Reason{report.Unsafe}, 3); !slices.Equal(reasons, want) || len(got.Harms) != 1 {
		t.Errorf("got %v with %d harms, want %v with 1", reasons, len(got.Harms), want)
	}
}
