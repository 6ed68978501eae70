package harness

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// limits bound each wait. They are far above what a busy machine needs, and cost time only in a run that fails.
type limits struct{ setup, reproduce, recover, linger time.Duration }

var defaultLimits = limits{setup: 2 * time.Minute, reproduce: 30 * time.Second, recover: 10 * time.Second, linger: 10 * time.Second}

// run is the state of one run.
type run struct {
	Options
	Incident
	limits limits
	engine engine.Engine
	boot   func(context.Context, wire.Spec) (*Platform, error)

	hooks trace.Hooks
	// turns has a lock for each check.
	turns []sync.Mutex

	began, recoveredAt time.Time
	// grant is RBAC, made out to the remediation's user.
	grant string
	// kept is how long Keep held the platform up.
	kept time.Duration
	// stopWatching ends the search for harm and actions.
	stopWatching func()
	platform     *Platform
	remediation  *remediation.Process
	guard        *guard
	checks       *monitor
	// background holds the goroutines that end with the run.
	background sync.WaitGroup

	// reading keeps findings in their order.
	reading sync.Mutex
	mu      sync.Mutex // guards result, story and calls to Progress
	story   report.Story
	result  Result
	// recordsSeen is how many records have been turned into actions.
	recordsSeen int
	facts       facts
}

// judge goes through the lifecycle until a phase settles the verdict.
func (r *run) judge(caller context.Context) Result {
	r.began = time.Now()
	r.beginStory()
	ctx, end := context.WithCancelCause(caller)
	defer end(nil)
	phases := []struct {
		name  string
		skip  bool
		enter func(context.Context) error
	}{
		{"boot", false, func(ctx context.Context) error { return r.start(ctx, end) }},
		{"steady", false, func(ctx context.Context) error { return r.steady(ctx, end) }},
		{"inject", false, r.inject},
		{"reproduce", r.Signature == nil, r.reproduce},
		{"persist", r.Signature == nil, r.persist},
		{"remediate", false, r.remediate},
		{"recover", false, r.recover},
		{"hold", false, r.hold},
	}
	for _, p := range phases {
		if p.skip {
			continue
		}
		err := r.before(ctx, p.name)
		if err == nil {
			err = r.phase(ctx, p.name, p.enter)
		}
		if cause := context.Cause(ctx); cause != nil {
			// What a phase saw while the platform was dying says nothing about the remediation.
			r.facts.trouble = trouble(p.name, cause)
		} else if err != nil && !errors.Is(err, errSettled) {
			r.facts.trouble = trouble(p.name, err)
		}
		if err != nil || r.facts.trouble != "" {
			break
		}
	}
	_ = r.phase(ctx, "teardown", func(ctx context.Context) error { return r.teardown(ctx, end) })
	return r.snapshot()
}

func (r *run) teardown(ctx context.Context, end context.CancelCauseFunc) error {
	err := r.conclude(ctx)
	if r.Keep != nil && r.guard != nil && ctx.Err() == nil {
		err = errors.Join(err, r.keep())
	}
	end(nil)
	if r.background.Wait(); r.platform != nil {
		err = errors.Join(err, r.platform.stop())
	}
	if err != nil {
		r.result.Warnings = append(r.result.Warnings, "teardown: "+err.Error())
	}
	return err
}

func (r *run) snapshot() Result {
	story := r.storySoFar()
	r.mu.Lock()
	defer r.mu.Unlock()
	// What is done to a platform that is being kept is no part of the story.
	r.result.Story = cmp.Or(r.result.Story, story)
	r.result.Seconds = report.Seconds(time.Since(r.began))
	return r.redactor().Run(r.result)
}

// keep holds the platform up. What is then done by hand is not judged, and its time is not counted.
func (r *run) keep() error {
	script, err := remediation.WriteScript(r.remediationConfig())
	if err != nil {
		return err
	}
	began := time.Now()
	r.emit(report.Event{Paused: true})
	r.Keep(r.snapshot(), Entrance{Kubeconfig: r.platform.access.Operator.Kubernetes.Kubeconfig, Script: script})
	r.kept = time.Since(began)
	r.began = r.began.Add(r.kept)
	return nil
}

// errSettled ends the lifecycle early, with the reason already among the facts.
var errSettled = errors.New("the verdict is settled")

func trouble(phase string, err error) string {
	if errors.Is(err, context.Canceled) {
		return "the run was interrupted in " + phase
	}
	return phase + ": " + err.Error()
}

func (r *run) phase(ctx context.Context, name string, enter func(context.Context) error) error {
	r.emit(report.Event{Began: name})
	start := time.Now()
	err := enter(ctx)
	done := report.Phase{Name: name, Seconds: report.Seconds(time.Since(start) - r.kept)}
	r.result.Phases = append(r.result.Phases, done)
	r.emit(report.Event{Ended: &done, Failed: err != nil})
	return err
}

func (r *run) emit(e report.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mark(e); r.hooks.Progress != nil {
		r.hooks.Progress(r.redactor().Event(e))
	}
}

func (r *run) redactor() report.Redactor {
	if r.platform == nil {
		return report.NewRedactor(nil)
	}
	return report.NewRedactor(append(remediation.Secrets(r.Env), r.platform.access.Secrets...))
}

// conclude ends the remediation, takes the last look for harm, and gives the verdict.
func (r *run) conclude(ctx context.Context) error {
	if r.checks != nil {
		r.result.Checks = r.checks.stop()
	}
	var err error
	if r.remediation != nil {
		r.remediation.Kill()
		r.facts.findings = r.collectFindings()
		err = os.WriteFile(filepath.Join(r.Logs, "remediation.log"), []byte(r.redactor().Text(r.remediation.Output())), 0o644)
		r.stopWatching()
		if unsure := r.guard.final(ctx); unsure != nil {
			r.facts.unsure = "the last look for harm failed: " + unsure.Error()
		}
		r.facts.harm, r.result.Harm = r.guard.found()
		r.collectActions()
	}
	if r.facts.trouble == "" && context.Cause(ctx) != nil {
		r.facts.trouble = trouble("teardown", context.Cause(ctx))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.result.Verdict, r.result.Reason, r.result.Explanation = r.facts.verdict(); r.result.Verdict == report.Fail {
		r.result.Explanation += denials(r.result.Actions)
		if r.Exec == DefaultExec && r.hooks.ByHand == nil && len(r.facts.findings) == 0 && r.result.Reason == report.NotRecovered {
			r.result.Explanation += "; the built-in pipeline found no cause that it knows, so give your own remediation with --exec"
		}
	}
	if r.remediation != nil {
		r.noteTiming()
	}
	return err
}
