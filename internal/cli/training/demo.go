// Package training tells an incident to a room, or lets someone fix it by hand. It has no logic of any scenario's.
package training

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// Demo is one telling of an incident.
type Demo struct {
	terminal.Prose
	Scenario harness.Scenario
	Variant  harness.Variant
	Scripts  script.Set
	// Pace is the pause at each step. With none, Enter advances.
	Pace time.Duration
}

func (d Demo) pause(ctx context.Context) error {
	if d.Pace > 0 {
		poll.Pause(ctx, d.Pace)
		return ctx.Err()
	}
	fmt.Fprint(d.Out, "\n[Enter] ")
	if terminal.AwaitEnter(ctx); d.Live && terminal.Interactive() {
		fmt.Fprint(d.Out, "\x1b[A\r\x1b[K\x1b[A")
	} else {
		fmt.Fprintln(d.Out)
	}
	return ctx.Err()
}

// Open says what is to come.
func (d Demo) Open() {
	d.Heading(d.Scenario.Name)
	d.Say("The incident: %s.", d.Scenario.Summary)
	d.Aside("Starting etcd, Kubernetes and the systems around them…")
}

// look runs the scenario's own way of looking at the platform. Its commands may well fail.
func (d Demo) look(ctx context.Context, c trace.Console) error {
	fmt.Fprintln(d.Out)
	return d.perform(ctx, c, strings.Join(append(slices.Clone(d.Scenario.Look), "true"), "\n"))
}

// Story is the hooks of the first run: the healthy system, the fault, and the runbook step by step.
func (d Demo) Story() trace.Hooks {
	before := func(ctx context.Context, phase string, c trace.Console) (err error) {
		switch phase {
		case "inject":
			d.Heading("1. The healthy system")
			d.Say("Nothing is wrong yet, and every one of the judge's checks has just passed.")
			if err = cmp.Or(d.look(ctx, c), d.pause(ctx)); err != nil {
				return err
			}
			d.Heading("2. The trigger")
			d.Say("One thing happens: %s. All that follows comes from the components themselves.", d.Variant.Summary)
		case "remediate":
			if err = d.pause(ctx); err != nil {
				return err
			}
			d.Heading("3. What users see")
			d.Alarm(cmp.Or(c.Symptom, "Nothing."))
			err = cmp.Or(d.look(ctx, c), d.pause(ctx))
		case "recover":
			if err = d.pause(ctx); err == nil {
				d.Heading("5. Did it work?")
				d.Say("The judge now does the users' work again, and keeps at it for long enough to see a relapse.")
			}
		}
		return err
	}
	return trace.Hooks{Before: before, ByHand: func(ctx context.Context, c trace.Console) error {
		d.Heading("4. Diagnosis and repair, by the runbook")
		d.Say("Each step says why it comes here, and then runs.")
		return d.perform(ctx, c, d.Scripts.Announcing(announce))
	}}
}

// Tempting is the wrong fix to show: one of this variant's, if the scenario's own choice is for another.
func (d Demo) Tempting() (fix script.Fix, found bool) {
	for _, f := range d.Scripts.Fixes {
		own := f.Variant == d.Variant.Name && f.Reason.Verdict() == report.Fail
		if chosen := f.Path == d.Scenario.Tempting; chosen && own {
			return f, true
		} else if own && fix.Variant != d.Variant.Name || chosen && !found {
			fix, found = f, true
		}
	}
	return fix, found
}

// Mistake is the hooks of the second run, which tries a wrong fix on a new platform.
func (d Demo) Mistake(fix script.Fix) trace.Hooks {
	return trace.Hooks{
		Before: func(ctx context.Context, phase string, _ trace.Console) error {
			if phase == "recover" {
				d.Stress(fix.Why)
			}
			return ctx.Err()
		},
		ByHand: func(ctx context.Context, c trace.Console) error {
			if err := d.pause(ctx); err != nil {
				return err
			}
			return d.perform(ctx, c, fix.Command)
		},
	}
}

// Tempt introduces the second run.
func (d Demo) Tempt(ctx context.Context, fix script.Fix) {
	if d.pause(ctx) == nil {
		name := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(fix.Path, "wrong/"), ".sh"), "-", " ")
		d.Heading("6. The tempting wrong fix: " + name)
		d.Aside("Setting up the incident again, on a new platform…")
	}
}

// Close has the last word.
func (d Demo) Close() {
	d.Heading("The lesson")
	d.Say("%s", d.Scenario.Lesson)
	fmt.Fprintln(d.Out)
}
