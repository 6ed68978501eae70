// Package alerts follows a team's Prometheus rules through a run. It scrapes the platform, evaluates the rules with
// Prometheus's own engine and shortened timers, and notifies a receiver as Alertmanager does.
package alerts

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"

	runclock "github.com/relapse-harness/relapse/internal/judge/clock"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	// warmUp is how many rounds come before the fault, so that rates have a value and the conditions that already hold are known.
	warmUp = 3
	// maxReported is how many alerts of one rule are reported and sent.
	maxReported = 50
	// idleRounds is how often a recording rule is evaluated if no alert reads it.
	idleRounds = 8
)

// Config is what a run does with its rules.
type Config struct {
	Rules Rules
	// Expect names the alerts that the fault has to cause, and Allow those that may fire on a healthy system.
	Expect, Allow []string
	// Webhook is the receiver's URL, if there is one.
	Webhook string
	// Token is sent to the receiver as a bearer token, unless it is empty.
	Token     string
	Labelling Labelling
	// Survey keeps the fault untreated until every alert has had its time, and then ends the run as not-alerted.
	Survey bool
}

// Watch is the rules in one run. The harness calls Start, AwaitCalm, Fault, Await and Finish, in that order.
// A control gets only the first and the last, and Finish is called even if the run ends early.
type Watch struct {
	config  Config
	clock   clock
	engine  *promql.Engine
	metrics metrics
	scraper *scraper
	server  *http.Server
	url     string
	fired   func(report.Alert)
	// startedAt is when the rounds began.
	startedAt time.Time
	// needed has the metrics that alerts read. It has "" if an alert selects metrics by a pattern.
	needed map[string]bool
	latest atomic.Pointer[snapshot]
	// stop ends the rounds, and stopped is closed when they have ended.
	stop    context.CancelFunc
	stopped chan struct{}

	mu         sync.Mutex // guards the rest
	evaluators []*evaluator
	notifier   *notifier
	notices    []*notice
	rounds     int
	// next is closed when the next round has ended.
	next chan struct{}
	// err is set while the rounds fail.
	err     error
	faultAt time.Time
	// starved stops growing at the fault.
	starved time.Duration
}

// New starts nothing yet.
func New(config Config) *Watch {
	w := &Watch{config: config, needed: map[string]bool{}, next: make(chan struct{})}
	// Recording rules go first, so that an alert reads this round's values whatever the order of the files.
	var alerting []*evaluator
	for _, rule := range config.Rules {
		e := &evaluator{Rule: rule, active: map[uint64]*instance{}, external: labels.FromMap(config.Labelling.Labels)}
		if rule.Alert == "" {
			w.evaluators = append(w.evaluators, e)
			continue
		}
		alerting = append(alerting, e)
		for _, in := range rule.inputs {
			w.needed[in.metric()] = true
		}
	}
	w.evaluators = append(w.evaluators, alerting...)
	return w
}

// Start begins the rounds, and returns once the healthy system has been seen.
func (w *Watch) Start(ctx context.Context, access wire.Access, dir string, fired func(report.Alert)) ([]string, error) {
	if len(access.Targets) == 0 {
		return nil, errors.New("the platform serves no metrics")
	}
	w.clock, w.fired, w.engine = clock{pace: max(access.Pace, 1)}, fired, newEngine()
	jobs := w.config.Labelling.renamed(access.Targets)
	w.metrics = metrics{rules: w.config.Rules, store: newStore(), jobs: jobs}
	w.scraper = newScraper(jobs, labels.FromMap(w.config.Labelling.Labels), w.metrics.store)
	w.latest.Store(&snapshot{engine: w.engine, store: w.metrics.store, clock: w.clock, at: time.Now()})
	if err := w.serve(); err != nil {
		return nil, err
	}
	if w.config.Webhook != "" {
		w.notifier = &notifier{
			url: w.config.Webhook, token: w.config.Token, externalURL: w.url, interval: groupInterval,
			mu: &w.mu, groups: map[string][]*notice{}, client: &http.Client{Transport: &http.Transport{}},
		}
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	w.stop, w.stopped = stop, make(chan struct{})
	w.startedAt = time.Now()
	go w.run(running)
	env, err := w.environment(jobs, dir)
	if err == nil {
		err = w.until(ctx, func() bool { return w.rounds >= warmUp })
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return env, nil
}

func (w *Watch) close() {
	w.stop()
	<-w.stopped
	w.scraper.close()
	_ = w.server.Close() // Its only error is that of closing the listener.
	if w.notifier != nil {
		w.notifier.senders.Wait()
		w.notifier.client.CloseIdleConnections()
	}
}

func (w *Watch) run(ctx context.Context) {
	defer close(w.stopped)
	var machine runclock.Clock
	go machine.Follow(ctx)
	for {
		began := time.Now().Truncate(time.Millisecond)
		starved := machine.Starved()
		err := w.scraper.round(ctx, began)
		if ctx.Err() != nil {
			return
		}
		scraped := time.Now()
		for _, alert := range w.endRound(ctx, began, starved, err) {
			w.fired(alert)
		}
		// Costly rules get at most half of one core.
		rest := max(w.clock.paced(interval)-time.Since(began), time.Since(scraped), time.Millisecond)
		if !poll.Pause(ctx, rest) {
			return
		}
	}
}

// endRound evaluates the rules, and returns the alerts that began to fire.
func (w *Watch) endRound(ctx context.Context, at time.Time, starved time.Duration, scrapeErr error) (fired []report.Alert) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Those who wait need the lock too, so they see the round's end.
	close(w.next)
	w.next = make(chan struct{})
	w.err = scrapeErr
	if scrapeErr != nil {
		return nil
	}
	// When rounds come late, every timer stretches so that the shortest window still holds two of them.
	stretch := 1
	if w.rounds > 0 {
		stretch += int(at.Sub(w.latest.Load().at) / shortest)
	}
	// Pods are slow to start on a busy machine, and that must not make a false alert of a healthy rollout.
	if w.faultAt.IsZero() {
		w.starved = starved
	}
	now := snapshot{engine: w.engine, store: w.metrics.store, clock: clock{pace: max(w.clock.pace, stretch)}, at: at, starved: w.starved}
	for _, e := range w.evaluators {
		idle := e.Record != "" && !w.needed[e.Record] && !w.needed[""]
		if idle && w.rounds%idleRounds != warmUp-1 {
			continue
		}
		changed := e.evaluate(ctx, now)
		for _, one := range changed.resolved {
			if one.notice != nil {
				one.notice.Resolved = at
			}
		}
		fired = append(fired, w.raise(ctx, now, e, changed.fired)...)
	}
	w.rounds++
	w.latest.Store(&now)
	return fired
}

// raise reports the instances that began to fire, and passes them to the receiver.
func (w *Watch) raise(ctx context.Context, now snapshot, e *evaluator, instances []*instance) (fired []report.Alert) {
	if len(instances) == 0 {
		return nil
	}
	if why := w.unreliable(e); why != "" {
		e.discarded = why
		return nil
	}
	slices.SortFunc(instances, func(a, b *instance) int { return labels.Compare(a.labels, b.labels) })
	for _, one := range instances {
		if e.reported >= maxReported {
			e.unreported++
			continue
		}
		e.reported++
		one.notice = &notice{generatorURL: w.url + "/api/v1/query?query=" + url.QueryEscape(e.expr.String()), Alert: report.Alert{
			Name:        e.Alert,
			Labels:      one.labels.Map(),
			Annotations: e.expand(ctx, now, e.Annotations, one.sample),
			At:          now.at,
			Expected:    slices.Contains(w.config.Expect, e.Alert),
			Exempt:      slices.Contains(w.config.Allow, e.Alert),
			Delay:       w.delay(e, one, now.at),
		}}
		w.notices = append(w.notices, one.notice)
		fired = append(fired, one.notice.Alert)
		if w.notifier != nil {
			w.notifier.add(ctx, one.notice)
		}
	}
	return fired
}

// delay is nil unless the fault can be the alert's cause.
func (w *Watch) delay(e *evaluator, one *instance, at time.Time) *report.AlertDelay {
	if w.faultAt.IsZero() || one.beforeFault {
		return nil
	}
	production := max(one.since.Sub(w.faultAt), 0) + e.holdFor() + e.queryOffset
	window, _ := lookback(e.inputs)
	return &report.AlertDelay{
		Seconds:    report.Seconds(max(at.Sub(w.faultAt), 0)),
		Production: report.Seconds(production), ProductionAtMost: report.Seconds(production + window),
	}
}

// Fault notes which conditions hold already, and holds notifications back until Await returns.
func (w *Watch) Fault() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faultAt = time.Now()
	for _, e := range w.evaluators {
		e.everPending, e.longestPending, e.reported, e.discarded = false, 0, 0, ""
		for _, one := range e.active {
			one.beforeFault = true
		}
	}
	if w.notifier != nil {
		w.notifier.held = true
	}
}

// maxFailedRounds is how many rounds in a row may fail before the metrics count as lost.
const maxFailedRounds = 3

// until asks done, with the lock held, now and after each round.
func (w *Watch) until(ctx context.Context, done func() bool) error {
	for failed := 0; ; {
		w.mu.Lock()
		err, next := w.err, w.next
		finished := err == nil && done()
		w.mu.Unlock()
		switch {
		case finished:
			return nil
		case err == nil:
			failed = 0
		case failed == maxFailedRounds:
			return fmt.Errorf("scrape the platform: %w", err)
		default:
			failed++
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
