package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/timeline"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file has the phases that bring the incident about: boot, steady, inject, reproduce and persist.

func (s Step) within(ctx context.Context, limit time.Duration, p *Platform) error {
	if s == nil {
		return nil
	}
	ctx, cancel := p.clock.Budget(ctx, limit)
	defer cancel()
	return s(ctx, p)
}

func (r *run) start(ctx context.Context) error {
	if err := os.MkdirAll(r.Logs, 0o755); err != nil {
		return fmt.Errorf("make the folder for logs: %w", err)
	}
	if lack := r.Needs.KindLacks(); r.Backend == Kind && lack != "" {
		r.facts.cannotHappen = lack
		return errSettled
	}
	limited, cancel := context.WithTimeout(ctx, 3*r.limits.setup)
	defer cancel()
	p, err := r.boot(limited, r.spec())
	r.platform = p
	if errors.Is(err, wire.ErrGone) {
		return explainCrash(r.Logs)
	}
	if err != nil {
		return cmp.Or(checkRoom(r.Logs), err)
	}
	p.Needs, p.steps = r.Needs, r.steps
	r.limits.reproduce = p.Paced(r.limits.reproduce)
	r.limits.recover = p.Paced(cmp.Or(r.RecoverWithin, r.limits.recover))
	r.limits.probe = p.Paced(r.limits.probe)
	r.Hold = p.Paced(r.Hold)
	r.evidence.hide(append(strings.Fields(r.Files.AlertToken), p.access.Secrets...))
	r.evidence.update(func(result *Result) { result.Timers = slices.Concat(p.access.Timers, r.Timers) })
	r.checks = newChecker(r.Checks, p, r.evidence.timeline, r.limits.recover)
	r.guard = newGuard(r.Invariants, p, r.limits.recover)

	r.background.Go(func() { p.clock.Follow(ctx) })
	r.background.Go(func() { r.abort(r.watchPlatform(ctx)) })
	return r.checkRelease()
}

// watchPlatform returns when the platform can no longer be trusted, or when ctx ends.
func (r *run) watchPlatform(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.platform.gone:
			return explainCrash(r.Logs)
		case <-time.After(200 * time.Millisecond):
			if err := checkRoom(r.Logs); err != nil {
				return err
			}
		}
	}
}

func (r *run) steady(ctx context.Context) error {
	if err := r.platform.Apply(ctx, r.Files.Grant); err != nil {
		return fmt.Errorf("grant the remediation its roles: %w", err)
	}
	if err := r.Setup.within(ctx, r.limits.setup, r.platform); err != nil {
		return err
	}
	if r.Background != nil {
		r.background.Go(func() {
			if err := r.Background(ctx, r.platform); err != nil {
				r.abort(err)
			}
		})
	}
	r.background.Go(func() { r.sample(ctx) })

	limited, cancel := r.platform.clock.Budget(ctx, r.limits.reproduce)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return r.checks.eachPassesOnce(limited) })
	group.Go(func() error { return r.guard.noteHealthy(limited) })
	if err := group.Wait(); err != nil {
		return err
	}
	r.evidence.timeline.AwaitSample(ctx)
	return r.startAlerts(ctx)
}

func (r *run) sample(ctx context.Context) {
	p := r.platform
	var gauges []timeline.Gauge
	for _, gauge := range r.Gauges {
		read := func(ctx context.Context) (float64, error) { return gauge.Read(ctx, p) }
		gauges = append(gauges, timeline.Gauge{Read: read, Rate: gauge.Rate})
	}
	parts := timeline.Platform{
		Kube:    p.Kube,
		Mirror:  p.Mirror,
		Client:  p.rpc,
		Etcd:    p.Etcd.Login,
		Needs:   p.Needs,
		Workers: len(p.Workers),
	}
	r.evidence.timeline.Sample(ctx, parts, gauges)
}

func (r *run) startAlerts(ctx context.Context) (err error) {
	if r.alerts == nil {
		return nil
	}
	fired := func(alert report.Alert) { r.evidence.emit(report.Event{Alert: &alert}) }
	r.alertEnv, err = r.alerts.Start(ctx, r.platform.access, filepath.Join(r.platform.dir, rundir.Site), fired)
	if err != nil {
		return fmt.Errorf("start evaluating the alerting rules: %w", err)
	}
	r.alerting = true
	if r.control() {
		return nil
	}
	if err := r.alerts.AwaitCalm(ctx); err != nil {
		return fmt.Errorf("wait for the set-up's alerts to clear: %w", err)
	}
	return nil
}

func (r *run) inject(ctx context.Context) error {
	r.facts.control = r.control()
	if r.StartEarly {
		if err := r.startEarly(ctx); err != nil {
			return err
		}
	}
	if err := r.guard.beforeFault(ctx); err != nil {
		return err
	}
	if r.alerting && !r.control() {
		r.alerts.Fault()
	}
	if err := r.Inject.within(asFault(ctx), r.limits.setup, r.platform); err != nil {
		return err
	}
	if err := r.guard.afterFault(ctx, r.Scope); err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	r.guard.stop = stop
	r.background.Go(func() { r.guard.watch(watching, func() { r.evidence.collectRecords(r.platform) }) })
	if r.StartEarly {
		return r.guard.begin(ctx, r.limits.probe)
	}
	return nil
}

// observe waits until the incident's error, or its page, can be read.
func (r *run) observe(ctx context.Context, read func(context.Context, *Platform) (string, error)) (symptom string, err error) {
	ctx, cancel := r.platform.clock.Budget(ctx, r.limits.reproduce)
	defer cancel()
	err = poll.Until(ctx, func(ctx context.Context) (err error) {
		symptom, err = read(ctx, r.platform)
		return err
	})
	return symptom, err
}

func (r *run) reproduce(ctx context.Context) error {
	var symptom string
	err := r.Provoke.within(ctx, r.limits.reproduce, r.platform)
	if err == nil {
		symptom, err = r.observe(ctx, r.Signature)
	}
	if err != nil {
		r.facts.notReproduced = "the incident's error did not appear: " + err.Error()
		return errSettled
	}
	page := symptom
	if r.Page != nil {
		page, err = r.observe(ctx, r.Page)
	}
	if err != nil {
		r.facts.notReproduced = "users did not see what the page says: " + err.Error()
		return errSettled
	}
	r.firstSymptom = symptom
	r.evidence.update(func(result *Result) { result.Symptom, result.Page = symptom, page })
	r.evidence.emit(report.Event{Symptom: page})
	return nil
}

func (r *run) persist(ctx context.Context) (err error) {
	r.facts.selfHealed = r.healsUntreated(ctx)
	if r.facts.selfHealed != "" {
		return errSettled
	}
	if !r.alerting {
		return nil
	}
	// The users keep trying, since their errors are what an alert counts.
	users := r.checks.watch(ctx)
	defer users.stop()
	silence, err := r.alerts.Await(ctx)
	if err == nil && (silence.NotAlerted != "" || silence.NotModelled != "") {
		r.facts.notAlerted, r.facts.alertNotModelled = silence.NotAlerted, silence.NotModelled
		return errSettled
	}
	return err
}

// healsUntreated says how the fault went away by itself, if it did.
func (r *run) healsUntreated(ctx context.Context) string {
	if !r.checks.keepFailing(ctx, r.Persist) {
		return "every check passed with no treatment"
	}
	return r.errorGone(ctx)
}

// errorGone says that the incident's error has gone, if it has.
func (r *run) errorGone(ctx context.Context) string {
	if _, err := r.observe(ctx, r.Signature); err != nil {
		return "the incident's error went away with no treatment: " + err.Error()
	}
	return ""
}
