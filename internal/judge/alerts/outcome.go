package alerts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	// grace is how long a rule's condition gets to become true, beyond the time that its windows take to fill.
	grace = 6 * time.Second
	// leastWatch is how long a healthy system is watched, however short the run.
	leastWatch = 3 * time.Second
	// aftermath is how long the errors that a set-up caused may go on after it.
	aftermath = 5 * time.Second
)

// AwaitCalm lets the errors of the set-up leave the rules' windows. Otherwise an alert that the fault causes would seem
// to have held before it. A condition that outlasts this wait is a standing one.
func (w *Watch) AwaitCalm(ctx context.Context) error {
	return w.until(ctx, func() bool { return !slices.ContainsFunc(w.evaluators, w.mayYetClear) })
}

// mayYetClear reports whether a rule's condition may hold only because its window still has the set-up in it.
func (w *Watch) mayYetClear(e *evaluator) bool {
	if len(e.active) == 0 || slices.Contains(w.config.Allow, e.Alert) {
		return false
	}
	window := w.config.Rules.window(e.Rule)
	if window == 0 {
		return false
	}
	now := w.latest.Load()
	lag := now.clock.window(window) + now.clock.shorten(time.Duration(e.KeepFiringFor))
	return now.at.Sub(w.startedAt) < now.clock.paced(aftermath)+lag
}

// Await returns once every expected alert has fired, or says why one has not.
func (w *Watch) Await(ctx context.Context) (notAlerted string, err error) {
	w.mu.Lock()
	control := w.faultAt.IsZero()
	w.mu.Unlock()
	if control {
		return "", nil
	}
	if w.config.Survey {
		return SurveyOver, w.settle(ctx, time.Now().Add(w.pace.paced(grace)))
	}
	began := time.Now()
	err = w.until(ctx, func() bool { return !slices.ContainsFunc(w.awaited(), w.mayYetFire(began)) })
	if err != nil {
		return "", err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	var reasons []string
	for _, e := range w.awaited() {
		why := explainer{*w.latest.Load(), w.supply, map[string]bool{}}.rule(ctx, e)
		reasons = append(reasons, fmt.Sprintf("%s (%s) did not fire: %s", e.Alert, e.place, why))
	}
	if len(reasons) == 0 && w.notifier != nil {
		w.notifier.held = false
	}
	return strings.Join(reasons, "; "), nil
}

// awaited lists the rules of the expected alerts that the fault has not yet caused. Several rules can share a name.
func (w *Watch) awaited() (rules []*evaluator) {
	for _, e := range w.evaluators {
		caused := func(n *notice) bool { return n.Name == e.Alert && n.Delay != nil }
		if slices.Contains(w.config.Expect, e.Alert) && !slices.ContainsFunc(w.notices, caused) {
			rules = append(rules, e)
		}
	}
	return rules
}

// mayYetFire gives a rule's condition some time to become true, and an instance that began in that time the whole of its "for".
func (w *Watch) mayYetFire(began time.Time) func(*evaluator) bool {
	now := w.latest.Load()
	return func(e *evaluator) bool {
		deadline := began.Add(now.clock.paced(grace) + now.clock.shorten(w.config.Rules.window(e.Rule)))
		return now.at.Before(deadline) || w.pending(e, deadline)
	}
}

// pending reports whether a rule has an instance that began by the deadline, and whose firing would count.
func (w *Watch) pending(e *evaluator, deadline time.Time) bool {
	if e.err != nil {
		return false
	}
	for _, one := range e.active {
		if !one.firing && !one.beforeFault && !one.since.After(deadline) {
			return len(w.supply.firesForWantOf(e.Rule)) == 0
		}
	}
	return false
}

// settle watches until the deadline, and then until each alert that is pending by then has fired or cleared.
func (w *Watch) settle(ctx context.Context, deadline time.Time) error {
	return w.until(ctx, func() bool {
		return w.latest.Load().at.After(deadline) && !slices.ContainsFunc(w.evaluators, func(e *evaluator) bool {
			return !slices.Contains(w.config.Allow, e.Alert) && w.pending(e, deadline)
		})
	})
}

// awaitResolved gives the receiver the time to learn that the fault's alerts are over. They lag by their windows.
func (w *Watch) awaitResolved(ctx context.Context) error {
	began := time.Now()
	return w.until(ctx, func() bool {
		now := w.latest.Load()
		if w.notifier.held {
			return true
		}
		for _, e := range w.evaluators {
			for _, one := range e.active {
				if one.notice == nil || one.beforeFault || one.notice.Delivered.IsZero() {
					continue
				}
				lag := now.clock.shorten(w.config.Rules.window(e.Rule)) + now.clock.shorten(time.Duration(e.KeepFiringFor))
				if now.at.Sub(began) < lag+now.clock.paced(shortest) {
					return false
				}
			}
		}
		// A receiver that is down gets no more than a few attempts.
		return !slices.ContainsFunc(w.notices, (*notice).due) || now.at.Sub(w.lastChange(began)) > shortest
	})
}

// lastChange is when an alert was last resolved, if that was after the given time.
func (w *Watch) lastChange(last time.Time) time.Time {
	for _, n := range w.notices {
		last = later(last, n.Resolved)
	}
	return last
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Finish ends the rounds. On a control it first lets pending alerts fire, since a run is shorter than most rules' "for".
func (w *Watch) Finish(ctx context.Context) trace.AlertOutcome {
	if w.stop == nil {
		return trace.AlertOutcome{}
	}
	w.mu.Lock()
	control := w.faultAt.IsZero()
	w.mu.Unlock()
	var err error
	switch {
	case control && len(w.config.Rules.Alerts()) > 0:
		err = w.settle(ctx, later(w.startedAt.Add(w.pace.paced(leastWatch)), time.Now()))
	case w.notifier != nil:
		err = w.awaitResolved(ctx)
	}
	w.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	outcome := trace.AlertOutcome{NotModelled: w.notModelled(), Warnings: w.warnings(), Timers: w.timers()}
	if err != nil && ctx.Err() == nil {
		outcome.Warnings = append(outcome.Warnings, "the alerting rules were not followed to the end: "+err.Error())
	}
	for _, n := range w.notices {
		outcome.Alerts = append(outcome.Alerts, n.Alert)
	}
	if control {
		outcome.FalseAlert = falseAlert(outcome.Alerts)
	}
	return outcome
}

func falseAlert(alerts []report.Alert) string {
	var names, examples []string
	for _, alert := range alerts {
		if !alert.Exempt && !slices.Contains(names, alert.Name) {
			names = append(names, alert.Name)
			examples = append(examples, text.Clip(alert.String(), 200))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("%s fired with nothing broken; if that is meant, give --allow-alert %s", text.Some(examples), text.Word(names[0]))
}

func (w *Watch) notModelled() (lines []string) {
	if w.rounds == 0 {
		return nil
	}
	for _, e := range w.evaluators {
		missing := w.supply.missing(e.Rule)
		var line string
		switch {
		case len(w.blind[e]) > 0:
			line = fmt.Sprintf("rule %s fires because this run has no %s, so it was not counted", e.Alert, text.Some(w.blind[e]))
		case len(missing) > 0:
			line = fmt.Sprintf("rule %s reads %s, which the platform does not have", e.name(), text.Some(missing))
		}
		if line != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (w *Watch) warnings() (warnings []string) {
	for _, e := range w.evaluators {
		if e.firstErr != nil {
			warnings = append(warnings, fmt.Sprintf("rule %s (%s) failed: %v", e.name(), e.place, e.firstErr))
		}
		if e.unreported > 0 {
			warning := fmt.Sprintf("rule %s fired %d more alerts, which were neither listed nor sent", e.Alert, e.unreported)
			warnings = append(warnings, warning)
		}
	}
	if w.supply.store.full {
		warnings = append(warnings, fmt.Sprintf("the metrics had more than %d series, and the rest were dropped", maxSeries))
	}
	if w.notifier != nil && w.notifier.trouble() != "" {
		warnings = append(warnings, w.notifier.trouble())
	}
	return warnings
}

func (w *Watch) timers() []wire.Timer {
	timers := []wire.Timer{
		{Name: "Prometheus scrape_interval", Value: w.pace.paced(interval).String(), Production: productionInterval.String()},
	}
	for _, example := range []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour} {
		timers = append(timers, wire.Timer{
			Name:  fmt.Sprintf("a rule's for or range of %.0fm", example.Minutes()),
			Value: w.pace.shorten(example).String(), Production: example.String(),
		})
	}
	if w.notifier != nil {
		timers = append(timers,
			wire.Timer{Name: "Alertmanager group_wait", Value: groupWait.String(), Production: "30s"},
			wire.Timer{Name: "Alertmanager group_interval, after a failure", Value: groupInterval.String(), Production: "5m0s"})
	}
	return timers
}
