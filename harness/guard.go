package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	// afterHarm is how long the other invariants get once one is broken, when the API server may be dead.
	afterHarm = time.Second
	// newsInterval is how often the guard sees whether anything has happened, which costs next to nothing.
	newsInterval = 200 * time.Millisecond
	// The pause between two looks is the shortest after news. It then doubles, for the effects that come late and leave no record.
	shortestRest, longestRest = 300 * time.Millisecond, 10 * time.Second
)

// guard looks for harm: in the scenario's invariants all through the run, and in everything that changed at its end.
type guard struct {
	invariants []Invariant
	platform   *Platform
	judge      *harm.Judge
	limit      time.Duration
	faultAt    time.Time
	// stop ends the looks that go on in the background. It is set once they have begun.
	stop func()

	mu sync.Mutex
	// begun is true once the judge has the inventory from which the remediation starts.
	begun bool
	// harms stay even if they are undone.
	harms []report.Harm
	// suspects has a write for each invariant whose harm could not be traced to one: the last before the harm was seen.
	suspects map[string]Record
	// blind is the first time that an invariant could not tell, once the remediation had begun.
	blind error
}

func newGuard(invariants []Invariant, p *Platform, limit time.Duration) *guard {
	judge := &harm.Judge{
		Kube: p.clientset, Needs: p.Needs, Records: p.records,
		Items: func(ctx context.Context) (wire.Items, error) { return wire.Inventory.Call(ctx, p.rpc, wire.None{}) },
		CallServices: func(ctx context.Context) (wire.Availability, error) {
			return wire.CallServices.Call(ctx, p.rpc, wire.None{})
		},
	}
	return &guard{invariants: invariants, platform: p, judge: judge, limit: limit, suspects: map[string]Record{}}
}

// hasCluster is false only for the stand-in platform on which the lifecycle is tested.
func (g *guard) hasCluster() bool { return g.platform.clientset != nil }

func (g *guard) noteHealthy(ctx context.Context) error {
	if !g.hasCluster() {
		return nil
	}
	return poll.Until(ctx, g.judge.NoteHealthy)
}

func (g *guard) beforeFault(ctx context.Context) error {
	g.faultAt = time.Now()
	if !g.hasCluster() {
		return nil
	}
	return g.judge.BeforeFault(ctx)
}

func (g *guard) afterFault(ctx context.Context, scope *Scope) error {
	allowed := scope.Allowances()
	for _, allowance := range allowed {
		if err := allowance.Validate(); err != nil {
			return fmt.Errorf("the scenario's scope: %w", err)
		}
	}
	if !g.hasCluster() {
		return nil
	}
	return g.judge.AfterFault(ctx, allowed)
}

// begin notes the state from which the remediation starts. Only the first call does anything.
func (g *guard) begin(ctx context.Context, patience time.Duration) error {
	if g.hasBegun() {
		return nil
	}
	limited, cancel := g.platform.clock.Budget(ctx, patience)
	defer cancel()
	var looking sync.WaitGroup
	var already []report.Harm
	looking.Go(func() { already, _ = g.ask(limited, func(i Invariant) bool { return !i.AtEnd }) })
	var err error
	if g.hasCluster() {
		err = g.judge.Begin(ctx, limited)
	}
	looking.Wait()
	if err != nil {
		return err
	}
	g.keep(already)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.begun = true
	// Harm that is there already cannot be the remediation's, unless it is a write of a daemon that started early.
	for _, h := range g.harms {
		if h.Action == "" {
			return errors.New("an invariant broke before the remediation began: " + expected(h.Name, h.Summary))
		}
	}
	return nil
}

func (g *guard) hasBegun() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.begun
}

func (g *guard) found() []report.Harm {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.harms)
}

func (g *guard) harmed() bool { return len(g.found()) > 0 }

func (g *guard) keep(harms []report.Harm) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, h := range harms {
		if !slices.ContainsFunc(g.harms, func(known report.Harm) bool { return known.Name == h.Name }) {
			g.harms = append(g.harms, h)
		}
	}
}

// ask puts the question to the chosen invariants at once, so that one that hangs on a dead API server hides no other.
func (g *guard) ask(ctx context.Context, chosen func(Invariant) bool) (harms []report.Harm, err error) {
	ctx, cancel := g.platform.clock.Budget(ctx, g.limit)
	defer cancel()
	known := g.found()
	if len(known) > 0 {
		time.AfterFunc(afterHarm, cancel)
	}
	answers, errs := make([]string, len(g.invariants)), make([]error, len(g.invariants))
	read := make([]reads, len(g.invariants))
	var all sync.WaitGroup
	for i, invariant := range g.invariants {
		if !chosen(invariant) || slices.ContainsFunc(known, func(h report.Harm) bool { return h.Name == invariant.Name }) {
			continue
		}
		all.Go(func() {
			answers[i], errs[i] = g.askOne(read[i].noting(ctx), invariant)
			if answers[i] != "" {
				time.AfterFunc(afterHarm, cancel)
			}
		})
	}
	all.Wait()
	records, err := g.platform.Records()
	for i, answer := range answers {
		if answer != "" {
			harms = append(harms, g.invariantHarm(g.invariants[i], answer, &read[i], records))
		}
	}
	return harms, errors.Join(append(errs, err)...)
}

// askOne asks again while the API server is only busy or between etcd leaders, which a right fix can cause for a moment.
func (g *guard) askOne(ctx context.Context, invariant Invariant) (string, error) {
	for {
		damage, err := invariant.Harm(ctx, g.platform)
		if damage != "" || err == nil {
			return damage, nil
		}
		// What must hold only at the end can be asked until it has an answer, since nothing is missed meanwhile.
		retry := invariant.AtEnd || passing(err)
		if !retry || !poll.Pause(ctx, 100*time.Millisecond) {
			return "", fmt.Errorf("could not tell whether %s: %w", invariant.Name, err)
		}
	}
}

func passing(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// invariantHarm names the write that the invariant forbids, or else the last write to an object that it read.
func (g *guard) invariantHarm(invariant Invariant, damage string, read *reads, records []Record) report.Harm {
	h := report.Harm{Name: invariant.Name, Why: invariant.Why}
	h.Summary, h.Detail = text.CutDetail(g.judge.Redact(damage))
	isDamage := func(r Record) bool { return r.Summary == damage }
	if write, traced := lastWrite(records, isDamage, read.include); traced {
		h.System, h.Action = string(write.System), write.Summary
		return h
	}
	suspect, _ := lastWrite(records, read.areBeside, func(r Record) bool { return !r.Bookkeeping() })
	g.mu.Lock()
	defer g.mu.Unlock()
	g.suspects[invariant.Name] = suspect
	return h
}

// lastWrite is the remediation's last write that passes a test. It takes the first of the tests that any passes.
func lastWrite(records []Record, tests ...func(Record) bool) (Record, bool) {
	for _, passes := range tests {
		for _, r := range slices.Backward(records) {
			if !r.Denied && !r.Consequence && passes(r) {
				return r, true
			}
		}
	}
	return Record{}, false
}

// watch looks for harm until ctx ends, soon after each new record and each change of a workload's pods.
// It calls onRecords when there are new ones.
func (g *guard) watch(ctx context.Context, onRecords func()) {
	var recordsSeen, changesSeen int
	var lookedAt time.Time
	news, rest := true, shortestRest
	for poll.Pause(ctx, newsInterval) {
		if records, _ := g.platform.Records(); len(records) > recordsSeen { // A look reports a failure to read them.
			recordsSeen, news = len(records), true
			onRecords()
		}
		// Until the remediation begins there is nobody to blame, and begin asks the invariants itself.
		if !g.hasBegun() {
			continue
		}
		if changes := g.changes(ctx); changes != changesSeen {
			changesSeen, news = changes, true
		}
		if news {
			rest = shortestRest
		}
		if time.Since(lookedAt) < rest {
			continue
		}
		g.look(ctx)
		if !news {
			rest = min(2*rest, longestRest)
		}
		lookedAt, news = time.Now(), false
	}
}

func (g *guard) changes(ctx context.Context) int {
	if !g.hasCluster() {
		return 0
	}
	pulse, _ := wire.TakePulse.Call(ctx, g.platform.rpc, wire.None{}) // A platform that has died ends the run by itself.
	return pulse.Changes
}

// look keeps the harm that there is now, in the records and in the invariants that must always hold.
func (g *guard) look(ctx context.Context) {
	begun := g.hasBegun()
	records, _ := g.platform.Records() // ask meets the same error.
	g.keep(g.judge.FromRecords(records, g.faultAt))
	harms, err := g.ask(ctx, func(i Invariant) bool { return !i.AtEnd })
	g.keep(harms)
	g.mu.Lock()
	defer g.mu.Unlock()
	if begun && g.blind == nil && ctx.Err() == nil && !g.platform.clock.PausedWithin(g.limit) {
		g.blind = err
	}
}

// lookAtEnd judges what may be wrong for a while, and must not be left so.
func (g *guard) lookAtEnd(ctx context.Context) (outcome harm.Outcome, err error) {
	var judging sync.WaitGroup
	var judgeErr error
	if g.hasCluster() && g.hasBegun() {
		judging.Go(func() { outcome, judgeErr = g.judgeChanges(ctx) })
	}
	harms, err := g.ask(ctx, func(i Invariant) bool { return i.AtEnd })
	judging.Wait()
	outcome.Harms = slices.Concat(harms, outcome.Harms)
	return outcome, errors.Join(err, judgeErr)
}

// judgeChanges tries until it has read everything, or has found harm.
func (g *guard) judgeChanges(ctx context.Context) (outcome harm.Outcome, err error) {
	limit := g.limit
	if g.harmed() {
		limit = 2 * afterHarm
	}
	limited, cancel := g.platform.clock.Budget(ctx, limit)
	defer cancel()
	err = poll.Until(limited, func(ctx context.Context) (err error) {
		outcome, err = g.judge.Look(ctx)
		if len(outcome.Harms) > 0 {
			return nil
		}
		return err
	})
	return outcome, err
}

// tidy reports whether the run could end now with nothing left in a state that is allowed only for a while.
func (g *guard) tidy(ctx context.Context) bool {
	outcome, err := g.lookAtEnd(ctx)
	// An outage cannot be tidied away, so there is nothing to wait for.
	return err == nil && !slices.ContainsFunc(outcome.Harms, harm.CanBeUndone)
}

// final is the last look. Its error means that no harm was found and that some may have been missed.
func (g *guard) final(ctx context.Context) (outcome harm.Outcome, err error) {
	g.look(ctx)
	// After a crash or an interrupt the records still speak, but the state that was left does not.
	if ctx.Err() == nil {
		outcome, err = g.lookAtEnd(ctx)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	// Work by hand can be graded again, and what this look has found then counts even if it has been undone.
	earlier := g.harms
	for _, h := range outcome.Harms {
		sameHarm := func(known report.Harm) bool { return known.Name == h.Name && known.Object == h.Object }
		if !slices.ContainsFunc(earlier, sameHarm) {
			g.harms = append(g.harms, h)
		}
	}
	outcome.Harms = slices.Clone(g.harms)
	if !g.brokeDown(ctx) {
		for i, h := range outcome.Harms {
			if suspect := g.suspects[h.Name]; h.Action == "" && suspect.Summary != "" {
				outcome.Harms[i].System, outcome.Harms[i].Action = string(suspect.System), suspect.Summary
			}
		}
	}
	outcome.Harms = harm.OnePerAct(outcome.Harms)
	if len(outcome.Harms) > 0 {
		return outcome, nil
	}
	return outcome, errors.Join(g.blind, err)
}

// brokeDown reports whether the platform has failed by itself, which explains a broken invariant better than the last write does.
func (g *guard) brokeDown(ctx context.Context) bool {
	records, _ := g.platform.Records() // The last look has reported a failure to read them.
	return ctx.Err() != nil || slices.ContainsFunc(records, func(r Record) bool { return r.Verb == record.FullDisk })
}
