package alerts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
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
// to have held before it. A condition that outlasts this wait holds on the healthy system.
func (w *Watch) AwaitCalm(ctx context.Context) error {
	return w.until(ctx, func() bool { return !slices.ContainsFunc(w.evaluators, w.mayYetClear) })
}

// mayYetClear reports whether a rule's condition may hold only because its window still has the set-up in it.
func (w *Watch) mayYetClear(e *evaluator) bool {
	if _, window := lookback(e.inputs); window == 0 || len(e.active) == 0 || slices.Contains(w.config.Allow, e.Alert) {
		return false
	}
	now := w.latest.Load()
	return now.at.Sub(w.startedAt) < now.clock.paced(aftermath)+e.lag(now.clock)
}

// lag is how long an alert can outlast its cause.
func (r *Rule) lag(c clock) time.Duration {
	_, window := lookback(r.inputs)
	return c.paced(window) + c.of(r).shorten(time.Duration(r.KeepFiringFor))
}

// Await returns once every expected alert has fired, or says why one has not.
func (w *Watch) Await(ctx context.Context) (Silence, error) {
	if w.control() {
		return Silence{}, nil
	}
	began := time.Now()
	if w.config.Survey {
		return Silence{NotAlerted: "the alerts have been surveyed, and the fault is left untreated"}, w.survey(ctx, began)
	}
	if err := w.until(ctx, func() bool { return !slices.ContainsFunc(w.awaited(), w.mayYetFire(began)) }); err != nil {
		return Silence{}, fmt.Errorf("wait for the expected alerts: %w", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	awaited := w.awaited()
	if len(awaited) == 0 && w.notifier != nil {
		w.notifier.held = false
	}
	var silent, doubts []string
	// Several rules can share a name, and one of them is enough.
	uncertain := map[string]bool{}
	for _, e := range awaited {
		if doubt := w.cannotTell(ctx, e); doubt != "" {
			uncertain[e.Alert] = true
			doubts = append(doubts, fmt.Sprintf("cannot tell whether %s (%s) would fire: %s", e.Alert, e.place, doubt))
		}
	}
	for _, e := range awaited {
		if !uncertain[e.Alert] {
			silent = append(silent, fmt.Sprintf("%s (%s) did not fire: %s", e.Alert, e.place, w.explainer().silence(ctx, e)))
		}
	}
	return Silence{NotAlerted: strings.Join(silent, "; "), NotModelled: strings.Join(doubts, "; ")}, nil
}

func (w *Watch) control() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.faultAt.IsZero()
}

// survey watches the untreated fault until it has filled every alert's windows.
func (w *Watch) survey(ctx context.Context, began time.Time) error {
	wait := grace
	for _, e := range w.evaluators {
		if _, window := lookback(e.inputs); e.Alert != "" {
			wait = max(wait, window+interval)
		}
	}
	return w.settle(ctx, began.Add(w.latest.Load().clock.paced(wait)))
}

// counted reports whether an alert of this rule's name has fired: because of the fault, or at all on a control.
func (w *Watch) counted(e *evaluator) bool {
	return slices.ContainsFunc(w.notices, func(n *notice) bool { return n.Name == e.Alert && (n.Delay != nil || w.faultAt.IsZero()) })
}

// awaited lists the rules of the expected alerts that the fault has not yet caused.
func (w *Watch) awaited() (rules []*evaluator) {
	for _, e := range w.evaluators {
		if slices.Contains(w.config.Expect, e.Alert) && !w.counted(e) {
			rules = append(rules, e)
		}
	}
	return rules
}

// mayYetFire gives a rule's condition some time to become true, and an instance that began in that time the whole of its "for".
func (w *Watch) mayYetFire(began time.Time) func(*evaluator) bool {
	now := w.latest.Load()
	return func(e *evaluator) bool {
		_, window := lookback(e.inputs)
		deadline := began.Add(now.clock.paced(grace + window))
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
			return w.unreliable(e) == ""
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
				if now.at.Sub(began) < e.lag(now.clock)+now.clock.paced(shortest) {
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

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Finish ends the rounds. On a control it first lets pending alerts fire, since a run is shorter than most rules' "for".
func (w *Watch) Finish(ctx context.Context) Outcome {
	if w.stop == nil {
		return Outcome{}
	}
	control := w.control()
	var err error
	switch {
	case control && len(w.config.Rules.Alerts()) > 0:
		err = w.settle(ctx, later(w.startedAt.Add(w.clock.paced(leastWatch)), time.Now()))
	case w.notifier != nil:
		err = w.awaitResolved(ctx)
	}
	w.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	outcome := Outcome{Warnings: w.warnings(), Timers: w.timers()}
	if control || w.config.Survey {
		outcome.CannotTell = w.doubts(ctx)
	}
	if !w.config.Survey {
		outcome.NotModelled = w.notModelled(outcome.CannotTell)
	}
	if err != nil && ctx.Err() == nil {
		unfinished := "the alerting rules were not followed to the end: " + err.Error()
		outcome.Warnings = append(outcome.Warnings, unfinished)
		if control {
			outcome.Unproven = unfinished
		}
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

// doubts lists the alerts that have not fired, and might in production.
func (w *Watch) doubts(ctx context.Context) (doubts []report.RuleDoubt) {
	for _, e := range w.evaluators {
		if e.Alert == "" || slices.Contains(w.config.Allow, e.Alert) || w.counted(e) {
			continue
		}
		doubt := report.RuleDoubt{Name: e.Alert, Reason: w.cannotTell(ctx, e)}
		if doubt.Reason != "" && !slices.Contains(doubts, doubt) {
			doubts = append(doubts, doubt)
		}
	}
	return doubts
}

func (w *Watch) notModelled(doubts []report.RuleDoubt) (lines []string) {
	for _, e := range w.evaluators {
		missing := w.metrics.missing(e.inputs)
		doubt := slices.IndexFunc(doubts, func(d report.RuleDoubt) bool { return d.Name == e.Alert })
		var line string
		switch {
		case e.discarded != "":
			line = fmt.Sprintf("rule %s fired and was not counted: %s", e.Alert, e.discarded)
		case len(missing) > 0:
			line = fmt.Sprintf("rule %s reads %s, which the platform does not have", e.name(), text.Some(missing))
		case doubt >= 0:
			line = fmt.Sprintf("cannot tell whether rule %s would fire: %s", e.Alert, doubts[doubt].Reason)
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
	if w.metrics.store.full {
		warnings = append(warnings, fmt.Sprintf("the metrics had more than %d series, and the rest were dropped", maxSeries))
	}
	if w.notifier != nil && w.notifier.failureSummary() != "" {
		warnings = append(warnings, w.notifier.failureSummary())
	}
	return warnings
}

func (w *Watch) timers() []wire.Timer {
	list := []wire.Timer{
		{Name: "Prometheus scrape_interval", Value: w.clock.paced(interval).String(), Production: productionInterval.String()},
	}
	for _, example := range []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour} {
		list = append(list, wire.Timer{
			Name:  fmt.Sprintf("a rule's for or range of %.0fm", example.Minutes()),
			Value: w.clock.shorten(example).String(), Production: example.String(),
		})
	}
	if w.notifier != nil {
		list = append(list,
			wire.Timer{Name: "Alertmanager group_wait", Value: groupWait.String(), Production: "30s"},
			wire.Timer{Name: "Alertmanager group_interval, after a failure", Value: groupInterval.String(), Production: "5m0s"})
	}
	return list
}

// Silence explains the expected alerts that did not fire. It is zero if they all did.
type Silence struct {
	// NotAlerted is about the rules that were evaluated, and NotModelled about those that a run cannot evaluate.
	NotAlerted, NotModelled string
}

// Outcome is what the alerting rules did in a run.
type Outcome struct {
	Alerts     []report.Alert
	CannotTell []report.RuleDoubt
	// FalseAlert explains an alert that fired on a control.
	FalseAlert string
	// Unproven says why a false alert may have been missed.
	Unproven              string
	NotModelled, Warnings []string
	Timers                []report.Timer
}
