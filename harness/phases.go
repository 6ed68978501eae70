package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func (s Step) within(ctx context.Context, limit time.Duration, p *Platform) error {
	if s == nil {
		return nil
	}
	ctx, cancel := p.clock.allow(ctx, limit)
	defer cancel()
	return s(ctx, p)
}

func (r *run) start(ctx context.Context, end context.CancelCauseFunc) error {
	if err := os.MkdirAll(r.Logs, 0o755); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, 3*r.limits.setup)
	defer cancel()
	p, err := r.boot(limited, wire.Spec{
		Engine: string(r.engine), NodeImage: r.NodeImage, Logs: r.Logs, Site: r.Seed, Workers: r.Needs.Workers, AddonWorker: r.Needs.AddonWorker,
		VCenter: r.Needs.VCenter, BOSH: r.Needs.BOSH || r.Needs.NSX, NSX: r.Needs.NSX, Restricted: r.grant != "",
		LeaderElection: r.Needs.LeaderElection, EtcdQuota: r.Needs.EtcdQuota,
	})
	if r.platform = p; errors.Is(err, wire.ErrGone) {
		return r.crash()
	} else if err != nil {
		return cmp.Or(r.room(), err)
	}
	p.Needs, r.result.Timers = r.Needs, slices.Concat(p.access.Timers, r.Timers)
	r.limits.reproduce, r.limits.recover, r.Hold = p.Paced(r.limits.reproduce), p.Paced(cmp.Or(r.RecoverWithin, r.limits.recover)), p.Paced(r.Hold)
	r.background.Go(func() { p.clock.follow(ctx, p) })
	r.background.Go(func() {
		for poll.Pause(ctx, 200*time.Millisecond) {
			if err := r.room(); err != nil {
				end(err)
			}
		}
	})
	r.background.Go(func() {
		select {
		case <-p.gone:
			end(r.crash())
		case <-ctx.Done():
		}
	})
	return nil
}

func (r *run) steady(ctx context.Context, end context.CancelCauseFunc) error {
	if err := r.platform.Apply(ctx, r.grant); err != nil {
		return fmt.Errorf("grant the remediation its roles: %w", err)
	}
	if err := r.Setup.within(ctx, r.limits.setup, r.platform); err != nil {
		return err
	}
	if r.Background != nil {
		r.background.Go(func() {
			if err := r.Background(ctx, r.platform); err != nil {
				end(err)
			}
		})
	}
	r.sample(ctx)
	// Each check runs to its end, so that none leaves work half done for the fault to meet.
	limited, cancel := r.platform.clock.allow(ctx, r.limits.reproduce)
	defer cancel()
	group, checking := errgroup.WithContext(limited)
	for i, check := range r.Checks {
		group.Go(func() error {
			err := poll.Until(checking, func(ctx context.Context) error { return check.Run.within(ctx, r.limits.recover, r.platform) })
			if r.tellCheck(i, err); err != nil {
				return errors.New("before any fault, " + expected(check.Name, err.Error()))
			}
			return nil
		})
	}
	return group.Wait()
}

func (r *run) inject(ctx context.Context) error {
	if err := r.Inject.within(ctx, r.limits.setup, r.platform); err != nil {
		return err
	}
	r.guard = &guard{invariants: r.Invariants, platform: r.platform, limit: r.limits.recover}
	ctx, r.stopWatching = context.WithCancel(ctx)
	r.background.Go(func() {
		for poll.Pause(ctx, 400*time.Millisecond) {
			r.collectActions()
			_ = r.guard.look(ctx, false) // An error here is met again in the last look.
		}
	})
	r.facts.control = r.Signature == nil
	return nil
}

func (r *run) observe(ctx context.Context) (symptom string, err error) {
	ctx, cancel := r.platform.clock.allow(ctx, r.limits.reproduce)
	defer cancel()
	err = poll.Until(ctx, func(ctx context.Context) (err error) {
		symptom, err = r.Signature(ctx, r.platform)
		return err
	})
	return symptom, err
}

func (r *run) reproduce(ctx context.Context) error {
	err := r.Provoke.within(ctx, r.limits.reproduce, r.platform)
	if err == nil {
		r.result.Symptom, err = r.observe(ctx)
	}
	if err != nil {
		r.facts.notReproduced = "the incident's error did not appear: " + err.Error()
		return errSettled
	}
	r.emit(report.Event{Symptom: r.result.Symptom})
	return nil
}

func (r *run) persist(ctx context.Context) error {
	checks := r.watch(ctx)
	defer checks.stop()
	waiting, cancel := context.WithTimeout(ctx, r.Persist)
	defer cancel()
	if checks.awaitRecovery(waiting) == nil {
		r.facts.selfHealed = "every check passed with no treatment"
		return errSettled
	}
	if _, err := r.observe(ctx); err != nil {
		r.facts.selfHealed = "the incident's error went away with no treatment: " + err.Error()
		return errSettled
	}
	return nil
}

func (r *run) remediationConfig() remediation.Config {
	return remediation.Config{Command: r.Exec, Dir: filepath.Join(r.platform.dir, rundir.Site), Target: r.platform.access.Operator, Hide: r.result.Scenario, Env: r.Env}
}

func (r *run) remediate(ctx context.Context) (err error) {
	// Harm that is there already cannot be the remediation's.
	_ = r.guard.look(ctx, false)
	if harm, _ := r.guard.found(); harm != "" {
		return errors.New("an invariant broke before the remediation began: " + harm)
	}
	if r.Expected != nil {
		r.facts.expected = r.Expected()
	}
	if console := r.console(); r.hooks.ByHand != nil {
		r.Timeout = math.MaxInt64
		r.remediation, err = remediation.ByHand(ctx, console.Config, func(ctx context.Context) error { return r.hooks.ByHand(ctx, console) })
	} else {
		r.remediation, err = remediation.Start(console.Config)
	}
	if err != nil {
		return err
	}
	defer r.showChecks(ctx)()
	if r.Daemon {
		err = r.attend(ctx)
	} else {
		err = r.awaitExit(ctx)
	}
	r.noteExit()
	r.collectActions()
	if r.facts.findings = r.collectFindings(); err == nil && r.facts.exit != "" {
		return errSettled
	}
	return err
}

// findingsInterval is the precision of the time to detect.
const findingsInterval = 50 * time.Millisecond

func (r *run) awaitExit(ctx context.Context) error {
	for deadline := time.After(r.Timeout); ; r.collectFindings() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-deadline:
			r.remediation.Kill()
			r.facts.timeout = fmt.Sprintf("the remediation was still running after %s", r.Timeout)
			return errSettled
		case <-r.remediation.Exited:
			return nil
		case <-time.After(findingsInterval):
		}
	}
}

// noteExit records a failure of the remediation's command, if it has ended by itself with one.
func (r *run) noteExit() {
	select {
	case <-r.remediation.Exited:
	default:
		return
	}
	if r.remediation.Err == nil || r.facts.exit != "" || r.facts.timeout != "" {
		return
	}
	r.facts.exit = "the remediation ended with " + r.remediation.Err.Error()
	// Its last words are all there only once its output has been read to the end.
	r.remediation.Kill()
	if last := text.LastLine(r.remediation.Output()); last != "" {
		r.facts.exit += ": " + text.Clip(r.redactor().Text(last), 300)
	}
}

func (r *run) recover(ctx context.Context) error {
	if _ = r.guard.look(ctx, false); r.guard.harmed() {
		return errSettled
	}
	if r.facts.handedOver() {
		return nil
	}
	r.checks = r.watch(ctx)
	budget, cancel := r.platform.clock.allow(ctx, r.limits.recover)
	defer cancel()
	if err := r.checks.awaitRecovery(budget); err != nil {
		for i, o := range r.checks.outcomes {
			if o.err != nil {
				r.tellCheck(i, o.err)
			}
		}
		if r.facts.notRecovered = err.Error(); !r.recoveredAt.IsZero() {
			r.facts.relapsed = "after recovering, " + err.Error()
		}
		return errSettled
	}
	r.facts.recovered = true
	return nil
}

// hold also runs after an escalation, since the remediation's processes can still do harm.
func (r *run) hold(ctx context.Context) error {
	defer r.noteExit()
	// What it left running gets time to show its hand. A daemon that has brought recovery has shown it.
	if r.recoveredAt.IsZero() {
		lingering, cancel := r.platform.clock.allow(ctx, r.limits.linger)
		for r.remediation.Lingers() && poll.Pause(lingering, 100*time.Millisecond) {
		}
		cancel()
	}
	if !r.facts.recovered {
		poll.Pause(ctx, r.Hold)
		return nil
	}
	err := r.checks.hold(ctx, time.Now().Add(r.Hold))
	if r.recoveredAt = cmp.Or(r.recoveredAt, r.checks.recovered); err != nil {
		r.facts.relapsed = "after recovering, " + err.Error()
		return errSettled
	}
	return nil
}
