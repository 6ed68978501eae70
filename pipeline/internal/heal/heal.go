// Package heal carries out plans: under a lock, with a journal, and never twice in a loop.
package heal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// Memory is how long a finding that comes back is taken for a remedy that did not last.
const Memory = 30 * time.Minute

// Healer is one run of heal.
type Healer struct {
	Systems *access.Systems
	Store   *journal.Store
	Out     io.Writer
	// Survey runs every rule, and Recheck only some.
	Survey  func(context.Context) survey.Survey
	Recheck func(context.Context, []rule.Rule) survey.Survey
	// Consent is asked before the first change, and Ask before each step if Stepwise is set.
	Consent  func(context.Context) bool
	Ask      func(ctx context.Context, question string) bool
	Stepwise bool
	// Yes says that consent was given beforehand.
	Yes bool
	// Disruptive allows steps that affect other tenants, and Again a repair that was made only lately.
	Disruptive, Again bool
	// Abandon drops an unfinished plan as it stands.
	Abandon bool
	// Patience limits each wait, and Hold is how long a verified repair is watched.
	Patience, Hold time.Duration

	// locked ends if the lock is lost. It is nil until the lock is taken.
	locked context.Context
	unlock func()
	// latest is the last survey of everything.
	latest survey.Survey
	// planned has every plan that this heal has set out to apply, so that two causes cannot lead to each other for ever.
	planned []plan.Diagnosis
	// stopped has the plans that did not end in a repair.
	stopped []stoppedPlan
	// verified counts the plans that did.
	verified int
	// acted is true once a step of the present plan has changed something.
	acted bool
}

// stoppedPlan holds back the plans that depend on it. Its err is errEscalated, or a planError.
type stoppedPlan struct {
	plan.Diagnosis
	err error
}

// planError ends one plan with nothing temporary left in place, so that other plans can go on. Any other error ends the run.
type planError struct{ error }

func (e planError) Unwrap() error { return e.error }

// ErrUnverified says that a plan was applied, and that its effect could not be read.
var ErrUnverified = errors.New("applied, and not verified")

var (
	errDeclined  = errors.New("stopped at your word")
	errEscalated = errors.New("escalated")
	errOvertaken = errors.New("another heal has been at work")
	errNoConsent = errors.New("nothing was changed")
)

// Run finishes what an earlier heal left, and then repairs what it finds. It returns its last look at the platform.
func (h *Healer) Run(ctx context.Context) (survey.Survey, error) {
	defer func() {
		if h.unlock != nil {
			h.unlock()
		}
	}()
	err := h.healAll(ctx)
	for errors.Is(err, errOvertaken) {
		fmt.Fprintln(h.Out, "Another heal has been at work, so looking again.")
		err = h.healAll(ctx)
	}
	var errs []error
	for _, stopped := range h.stopped {
		if !errors.Is(stopped.err, errEscalated) {
			errs = append(errs, stopped.err)
		}
	}
	if !errors.Is(err, errNoConsent) {
		errs = append(errs, err)
	}
	return h.latest, errors.Join(errs...)
}

func (h *Healer) healAll(ctx context.Context) error {
	// Half-way through a plan the platform looks broken in ways that it is not, so unfinished plans come before any diagnosis.
	if err := h.finishEarlier(ctx); err != nil {
		return err
	}
	h.latest = h.Survey(ctx)
	found := h.latest
	for {
		verified := h.verified
		if err := h.repair(ctx, found); err != nil {
			return err
		}
		if h.verified == verified || !h.latest.Incomplete() {
			return nil
		}
		// A repair can bring back a system that could not be checked, as one of etcd does for the whole cluster.
		before := h.latest
		h.latest = h.Survey(ctx)
		found = uncovered(before, h.latest)
		if len(found.Diagnoses) == 0 {
			return nil
		}
	}
}

// uncovered keeps the new diagnoses of the systems that could not be checked before.
func uncovered(before, after survey.Survey) survey.Survey {
	all := after.Diagnoses
	after.Diagnoses = nil
	for _, d := range all {
		hidden := slices.ContainsFunc(before.NotChecked, func(gap survey.Gap) bool { return gap.Configured && gap.System == d.System })
		known := slices.ContainsFunc(before.Diagnoses, func(earlier plan.Diagnosis) bool { return overlap(earlier, d) })
		if hidden && !known {
			after.Diagnoses = append(after.Diagnoses, d)
		}
	}
	return after
}

// begin gets consent and the lock.
func (h *Healer) begin(ctx context.Context) error {
	if !h.Consent(ctx) {
		return errNoConsent
	}
	return h.lock(ctx)
}

// lock returns errOvertaken if another heal has written to the journal since it was read.
func (h *Healer) lock(ctx context.Context) (err error) {
	if h.locked != nil {
		return nil
	}
	seen := h.Store.Journal
	h.locked, h.unlock, err = h.Store.Lock(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(h.Out, "journal and saved objects:", text.Line(h.Store.Dir))
	if err := h.Store.Load(ctx); err != nil {
		return err
	}
	if h.Store.Sequence != seen.Sequence {
		return errOvertaken
	}
	h.Store.Journal = seen
	return nil
}

// conclude notes how a plan ended, and returns only an error that has to end the run.
func (h *Healer) conclude(d plan.Diagnosis, err error) error {
	_, ofPlan := errors.AsType[planError](err)
	if ofPlan || errors.Is(err, errEscalated) {
		h.stopped = append(h.stopped, stoppedPlan{d, err})
		return nil
	}
	return err
}

func (h *Healer) publish(diagnoses ...plan.Diagnosis) error {
	if h.Yes {
		return survey.Publish(diagnoses...)
	}
	return survey.PublishLook(diagnoses...)
}

// handOver escalates a plan that heal will not carry on with. It returns errEscalated once it has.
func (h *Healer) handOver(d plan.Diagnosis, why string) error {
	d = d.HandOver(h.Systems, h.Systems.Redact(why))
	survey.PrintDiagnosis(h.Out, h.Systems, d, true)
	if err := h.publish(d); err != nil {
		return err
	}
	return errEscalated
}
