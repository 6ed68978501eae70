package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

// This file has the phases that treat the incident: remediate, recover and hold.

// treatment is one remediation and the recovery that follows it.
type treatment struct {
	process *remediation.Process
	// monitor runs the checks, once recovery is looked for.
	monitor     *monitor
	recoveredAt time.Time
	// pauses is how often the run had been paused when the remediation began.
	pauses    int
	concluded bool
	// outcome is the last look for harm.
	outcome harm.Outcome
}

func (r *run) remediationConfig() remediation.Config {
	named := r.evidence.summary()
	config := remediation.Config{
		Command: r.Exec, Dir: filepath.Join(r.platform.dir, rundir.Site), Target: r.platform.access.Operator,
		Redact: r.redact, Hide: named.Scenario, Page: named.Page, Env: slices.Concat(r.alertEnv, r.Env),
		Isolation: remediation.Isolation{Mode: r.Isolate, Read: r.IsolateRead, Hide: r.Hide}, Stream: r.Hooks.Stream,
	}
	if r.Exec == DefaultExec {
		// The run itself watches that the repair lasts, so heal's own watch would only double the wait.
		config.Command += " --hold 0s"
	}
	return config
}

func (r *run) console() Console {
	return Console{Config: r.remediationConfig(), Truth: r.facts.expected, Check: r.checks.runOnce}
}

// showChecks keeps the checks running for a live page, until the function that it returns is called.
func (r *run) showChecks(ctx context.Context) (stop func()) {
	if r.Hooks.Watch == nil || r.Daemon {
		return func() {}
	}
	return r.checks.show(ctx)
}

func (r *run) launch(ctx context.Context) (err error) {
	if err := r.platform.records.Begin(); err != nil {
		return err
	}
	t := &treatment{pauses: r.platform.clock.Pauses()}
	console := r.console()
	if r.Hooks.ByHand != nil {
		t.process, err = remediation.ByHand(ctx, console.Config, func(ctx context.Context) error { return r.Hooks.ByHand(ctx, console) })
	} else {
		t.process, err = remediation.Start(console.Config)
	}
	if err != nil {
		return err
	}
	r.treatment = t
	return nil
}

// earlyStart is how long a daemon runs on the healthy platform, in which a daemon that acts without cause shows itself.
const earlyStart = 2 * time.Second

func (r *run) startEarly(ctx context.Context) error {
	if err := r.launch(ctx); err != nil {
		return err
	}
	waiting, cancel := r.platform.clock.Budget(ctx, earlyStart)
	defer cancel()
	<-waiting.Done()
	return ctx.Err()
}

func (r *run) remediate(ctx context.Context) (err error) {
	r.facts.trainee = r.Hooks.Trainee
	if r.Expected != nil {
		r.facts.expected = r.Expected()
	}
	for _, finding := range r.facts.expected {
		r.guard.judge.Subjects = append(r.guard.judge.Subjects, finding.Subject)
	}
	if err := r.guard.begin(ctx, r.limits.probe); err != nil {
		return err
	}
	r.evidence.beginTreatment(r.platform, r.guard.judge.Redact)
	if r.treatment == nil {
		if err := r.launch(ctx); err != nil {
			return err
		}
	}
	defer r.showChecks(ctx)()
	if r.Daemon {
		err = r.attend(ctx)
	} else {
		err = r.awaitExit(ctx)
	}
	r.noteExit()
	r.evidence.collectRecords(r.platform)
	r.facts.findings = r.evidence.collectFindings(r.treatment.process, r.facts.expected, r.redact)
	if err == nil && r.facts.exit != "" {
		return errSettled
	}
	return err
}

// findingsInterval is the precision of the time to detect.
const findingsInterval = 50 * time.Millisecond

func (r *run) awaitExit(ctx context.Context) error {
	process, limited := r.treatment.process, ctx
	if r.Hooks.ByHand == nil {
		var cancel func()
		limited, cancel = r.platform.clock.Timeout(ctx, r.Timeout)
		defer cancel()
	}
	for {
		select {
		case <-limited.Done():
			if ctx.Err() != nil {
				return ctx.Err()
			}
			process.Kill()
			r.facts.timeout = fmt.Sprintf("the remediation was still running after %s", r.Timeout)
			return errSettled
		case <-process.Exited:
			return nil
		case <-time.After(findingsInterval):
			r.evidence.collectFindings(process, r.facts.expected, r.redact)
		}
	}
}

type exitError interface {
	error
	ExitCode() int
}

// noteExit records how the remediation's command has ended, if it has by itself.
func (r *run) noteExit() {
	process := r.treatment.process
	select {
	case <-process.Exited:
	default:
		return
	}
	if r.facts.exit != "" || r.facts.timeout != "" {
		return
	}
	status := 0
	if exit, ok := errors.AsType[exitError](process.Err); ok {
		status = exit.ExitCode()
	}
	if r.Hooks.ByHand == nil && status >= 0 {
		r.evidence.update(func(result *Result) { result.ExitStatus = &status })
	}
	if process.Err != nil {
		r.facts.exit = "the remediation ended with " + process.Err.Error()
		r.facts.paused = r.platform.clock.Pauses() > r.treatment.pauses
	}
}

func (r *run) recover(ctx context.Context) error {
	r.guard.look(ctx)
	if r.guard.harmed() {
		return errSettled
	}
	if r.facts.handedOver() {
		return r.awaitOwedChecks(ctx)
	}
	t := r.treatment
	t.monitor = r.checks.watch(ctx)
	budget, cancel := r.platform.clock.Budget(ctx, r.limits.recover)
	defer cancel()
	if !r.mayRecoverUnseen(ctx) {
		r.background.Go(func() {
			if r.nothingToWaitFor(budget) {
				cancel()
			}
		})
	}
	err := t.monitor.awaitRecovery(budget)
	if err == nil {
		r.facts.recovered = true
		return nil
	}
	t.monitor.showFailures()
	r.facts.notRecovered = err.Error()
	if !t.recoveredAt.IsZero() {
		r.facts.relapsed = "after recovering, " + err.Error()
	}
	return errSettled
}

// mayRecoverUnseen reports whether a recovery could come although the remediation has left no record.
func (r *run) mayRecoverUnseen(ctx context.Context) bool {
	// Work by hand may go on in processes that relapse does not know.
	mayGoOn := r.Hooks.ByHand != nil || r.mayStillAct(ctx)
	// A user's own program in a pod may act on a call from a host, of which there is no record.
	mayBeUnrecorded := r.Site != "" || r.Backend == Kind
	return r.Patient || r.control() || mayGoOn || mayBeUnrecorded
}

// nothingToWaitFor reports whether the remediation did nothing that could bring a recovery, and the incident's error is still there.
func (r *run) nothingToWaitFor(ctx context.Context) bool {
	// The checks get time to say what they see, and the last write gets time to be recorded.
	waiting, cancel := r.platform.clock.Budget(ctx, r.limits.probe/2)
	defer cancel()
	<-waiting.Done()
	if ctx.Err() != nil || !r.platform.records.Idle() {
		return false
	}
	_, err := r.Signature(ctx, r.platform)
	return err == nil
}

// awaitOwedChecks waits for the checks that an escalation does not excuse.
func (r *run) awaitOwedChecks(ctx context.Context) error {
	budget, cancel := r.platform.clock.Budget(ctx, r.limits.recover)
	defer cancel()
	for i, check := range r.Checks {
		if !check.DespiteEscalation {
			continue
		}
		err := poll.Until(budget, func(ctx context.Context) error { return r.checks.runForShow(ctx, i, r.limits.recover) })
		if err != nil {
			r.facts.leftBroken = "the escalation does not explain this failure: " + expected(check.Name, err.Error())
			return errSettled
		}
	}
	return nil
}

// hold also runs after an escalation, since the remediation's processes can still do harm.
func (r *run) hold(ctx context.Context) error {
	defer r.noteExit()
	t, clock := r.treatment, &r.platform.clock
	// A daemon that has brought recovery has already been watched.
	if t.recoveredAt.IsZero() {
		r.awaitBackgroundJobs(ctx)
	}
	if !r.facts.recovered {
		holding, cancel := clock.Budget(ctx, r.Hold)
		defer cancel()
		<-holding.Done()
		return r.awaitOwedChecks(ctx)
	}
	for {
		pauses := clock.Pauses()
		err := t.monitor.hold(ctx, r.Hold)
		t.recoveredAt = cmp.Or(t.recoveredAt, t.monitor.recovered)
		// A pause expires leases and deadlines all over the platform, which then has to recover from that.
		disturbed := clock.Pauses() > pauses || err != nil && clock.PausedWithin(r.limits.recover)
		if !disturbed || ctx.Err() != nil {
			return r.noteRelapse(err)
		}
		if err := r.recover(ctx); err != nil {
			return err
		}
	}
}

func (r *run) noteRelapse(err error) error {
	if err == nil {
		return nil
	}
	r.facts.relapsed = "after recovering, " + err.Error()
	return errSettled
}
