// Package heal carries out plans: under a lock, with a journal, and never twice in a loop.
package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// Memory is how long a finding that comes back is taken for a remedy that did not last.
const Memory = 30 * time.Minute

// stale is the age at which a plan's evidence is too old to act on.
const stale = time.Hour

// Healer is one run of heal.
type Healer struct {
	Systems *access.Systems
	Store   *journal.Store
	Out     io.Writer
	Survey  func(context.Context) survey.Survey
	// Consent is asked before the first change, and Ask before each step if Stepwise is set.
	Consent  func(context.Context) bool
	Ask      func(ctx context.Context, question string) bool
	Stepwise bool
	// Disruptive allows steps that affect other tenants, and Again a repair that was made only lately.
	Disruptive, Again bool
	// Abandon drops an unfinished plan as it stands.
	Abandon bool
	// Patience limits each step, and Hold is how long a finished repair is watched.
	Patience, Hold time.Duration

	// held ends if the lock is lost. It is nil until the lock is taken.
	held   context.Context
	unlock func()
}

var (
	errDeclined  = errors.New("stopped at your word")
	errEscalated = errors.New("escalated")
	errOvertaken = errors.New("another heal has been at work")
)

// Run finishes what an earlier heal left, and then repairs what it finds. It returns its last look at the platform.
func (h *Healer) Run(ctx context.Context) (s survey.Survey, err error) {
	defer func() {
		if h.unlock != nil {
			h.unlock()
		}
	}()
	for {
		if err := h.Store.Load(ctx); err != nil {
			return s, err
		}
		// Half-way through a plan the platform looks broken in ways that it is not, so nothing is diagnosed before it is finished.
		if open := h.Store.Open; open != nil {
			if err = h.resume(ctx, open); err == nil || errors.Is(err, errEscalated) {
				continue
			}
		} else {
			s = h.Survey(ctx)
			err = h.repair(ctx, s)
		}
		switch {
		case errors.Is(err, errOvertaken):
			fmt.Fprintln(h.Out, "Another heal has been at work, so looking again.")
		case errors.Is(err, errEscalated), errors.Is(err, errNoConsent):
			return s, nil
		default:
			return s, err
		}
	}
}

var errNoConsent = errors.New("nothing was changed")

// begin gets consent and the lock.
func (h *Healer) begin(ctx context.Context) (err error) {
	if !h.Consent(ctx) {
		return errNoConsent
	} else if h.held != nil {
		return nil
	}
	seen := h.Store.Sequence
	if h.held, h.unlock, err = h.Store.Lock(ctx); err != nil {
		return err
	}
	fmt.Fprintln(h.Out, "journal and saved objects:", text.Line(h.Store.Dir))
	open := h.Store.Open
	if err := h.Store.Load(ctx); err != nil || h.Store.Sequence != seen {
		return cmp.Or(err, errOvertaken)
	}
	h.Store.Open = open
	return nil
}

func (h *Healer) allowed(steps []plan.Step) bool {
	return h.Disruptive || !slices.ContainsFunc(steps, func(s plan.Step) bool { return s.Disruptive })
}

func (h *Healer) resume(ctx context.Context, open *journal.Progress) error {
	fmt.Fprintf(h.Out, "target: %s\nThis plan began at %s, and has got as far as step %d:\n", text.Line(h.Systems.Title()), open.Began.Format(time.RFC3339), open.Step+1)
	survey.PrintDiagnosis(h.Out, h.Systems, open.Plan, false)
	if err := cmp.Or(survey.Publish(open.Plan), h.begin(ctx)); err != nil {
		return err
	}
	if h.Abandon {
		return h.close(ctx, open, false, "abandoned at the user's word")
	}
	old := time.Since(open.Began) > stale
	if old || open.Undoing || !h.allowed(open.Plan.Steps[open.Step:]) {
		if err := h.undo(ctx, open); err != nil {
			return fmt.Errorf("a temporary change is still in place; put it right and give --abandon: %w", err)
		}
	}
	switch {
	case old:
		return cmp.Or(h.close(ctx, open, false, "too old to finish"), h.handOver("heal began this too long ago to finish it, and has undone what was temporary", open.Plan))
	case !h.allowed(open.Plan.Steps[open.Step:]):
		return errors.Join(errors.New("its temporary changes are undone; finishing it needs --allow disruptive"), h.Store.Note(ctx, "undone"))
	}
	return h.carry(h.held, open)
}

func (h *Healer) repair(ctx context.Context, s survey.Survey) error {
	for i, d := range s.Diagnoses {
		if at, came := h.cameBack(d.Findings); came && len(d.Steps) > 0 && !h.Again {
			s.Diagnoses[i] = d.HandOver(h.Systems, "heal applied its remedy at "+at.Format(time.RFC3339)+" and it is back, so something undoes that; --again repeats it")
		}
	}
	s.Print(h.Out, false)
	plans := slices.DeleteFunc(slices.Clone(s.Diagnoses), func(d plan.Diagnosis) bool { return len(d.Steps) == 0 })
	if err := survey.Publish(s.Diagnoses...); err != nil || len(plans) == 0 {
		return err
	}
	// Later plans depend on earlier ones, so the first that cannot be done stops the rest.
	for i, d := range plans {
		if !h.allowed(d.Steps) {
			if i == 0 && !h.Consent(ctx) {
				return errNoConsent
			}
			return fmt.Errorf("the plan for %s was not started: it needs --allow disruptive", d.Findings[0].Cause)
		}
		if i == 0 {
			if err := h.begin(ctx); err != nil {
				return err
			}
		}
		if err := h.carry(h.held, &journal.Progress{Plan: d, Began: time.Now().UTC()}); errors.Is(err, errEscalated) {
			return h.handOver("its plan depends on one that was escalated: heal again after that", plans[i+1:]...)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (h *Healer) cameBack(findings []format.Finding) (time.Time, bool) {
	for _, r := range slices.Backward(h.Store.Repairs) {
		if time.Since(r.At) < Memory && slices.ContainsFunc(findings, func(f format.Finding) bool { return f.Cause == r.Cause && f.Subject == r.Subject }) {
			return r.At, true
		}
	}
	return time.Time{}, false
}
