// Package training shows an incident to a room, or lets someone fix it by hand. It has no logic of any scenario's.
package training

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// Demo shows one incident.
type Demo struct {
	terminal.Prose
	Scenario harness.Scenario
	Variant  harness.Variant
	Fixes    harness.Fixes
	// Pace is the pause at each step. With none, Enter advances.
	Pace time.Duration

	// scenes belongs to one run. Repair and Mistake each set it in their own copy of the demo.
	scenes *sceneLog
}

// Repair makes a job the first run: the healthy system, the fault, and the runbook step by step.
func (d Demo) Repair(j batch.Job) batch.Job {
	d.scenes = &sceneLog{}
	j.Annotate, j.Hooks.Before = d.scenes.annotate, d.beforePhase
	j.Introduce = func(context.Context) {
		d.Heading(d.Scenario.Name)
		d.Say("The incident: %s.", d.Scenario.Summary)
		d.Aside("Starting etcd, Kubernetes and the systems around them…")
	}
	j.Hooks.ByHand = func(ctx context.Context, c harness.Console) error {
		d.scene("4. Diagnosis and repair, by the runbook", "Each step says why it comes here, and then runs.")
		return d.perform(ctx, c, announcing(d.Fixes))
	}
	return j
}

func (d Demo) beforePhase(ctx context.Context, phase string, c harness.Console) error {
	switch phase {
	case "inject":
		d.scene("1. The healthy system", "Nothing is wrong yet, and every one of the judge's checks has just passed.")
		if err := d.lookAndPause(ctx, c); err != nil {
			return err
		}
		d.scene("2. The trigger", "One thing happens: "+d.Variant.Summary+". All that follows comes from the components themselves.")
	case "remediate":
		if err := d.pause(ctx); err != nil {
			return err
		}
		const title = "3. What users see"
		symptom := cmp.Or(c.Page, "Nothing.")
		d.scenes.begin(title, symptom)
		d.Heading(title)
		d.Alarm(symptom)
		return d.lookAndPause(ctx, c)
	case "recover":
		if err := d.pause(ctx); err != nil {
			return err
		}
		d.scene("5. Did it work?", "The judge now does the users' work again, and keeps at it for long enough to see a relapse.")
	case "churn":
		d.scene("6. Does it last?", "The judge now does what next week would: it restarts what was touched, and provokes the fault again.")
	}
	return nil
}

// Tempting is the wrong fix to show. The scenario's own choice comes first if it is for this variant,
// then any wrong fix for this variant, and last the scenario's choice on another variant.
func (d Demo) Tempting() (fix harness.Fix, found bool) {
	chosen := func(f harness.Fix) bool { return f.Name == d.Scenario.Tempting }
	forVariant := func(f harness.Fix) bool { return f.Variant == d.Variant.Name && f.Ends.Verdict() == report.Fail }
	both := func(f harness.Fix) bool { return chosen(f) && forVariant(f) }
	for _, fits := range []func(harness.Fix) bool{both, forVariant, chosen} {
		i := slices.IndexFunc(d.Fixes.Others, fits)
		if i >= 0 {
			return d.Fixes.Others[i], true
		}
	}
	return harness.Fix{}, false
}

// Mistake makes a job the second run, which tries a wrong fix on a new platform.
func (d Demo) Mistake(j batch.Job, fix harness.Fix) batch.Job {
	d.scenes = &sceneLog{}
	name := strings.TrimSuffix(strings.TrimPrefix(fix.Name, "wrong/"), ".sh")
	title := "7. The tempting wrong fix: " + strings.ReplaceAll(name, "-", " ")
	j.Annotate = d.scenes.annotate
	j.Introduce = func(ctx context.Context) {
		// The page stays on the first run's verdict until the presenter goes on.
		if d.pause(ctx) == nil {
			d.scene(title, "The incident has been set up again, on a new platform.")
		}
	}
	j.Hooks.Before = func(ctx context.Context, phase string, _ harness.Console) error {
		if phase == "recover" {
			d.Stress(fix.Why)
		}
		return ctx.Err()
	}
	j.Hooks.ByHand = func(ctx context.Context, c harness.Console) error {
		d.scenes.begin(title, "The incident is back. Will this fix work?")
		if err := d.pause(ctx); err != nil {
			return err
		}
		d.scenes.begin(title, fix.Why)
		return d.perform(ctx, c, fix.Script)
	}
	return j
}

// Close has the last word.
func (d Demo) Close(runs []report.Run) {
	if len(runs) == 2 {
		d.Heading("Both verdicts")
		d.Columns(
			terminal.Column{Heading: "The runbook", Paragraphs: []string{runs[0].Result(), runs[0].Explanation}},
			terminal.Column{Heading: "The wrong fix, shown on purpose", Paragraphs: []string{runs[1].Result(), runs[1].Explanation}})
	}
	d.Heading("The lesson")
	d.Say("%s", d.Scenario.Lesson)
	fmt.Fprintln(d.Out)
}

// scene begins a part of the demo, in the terminal and on the page.
func (d Demo) scene(title, words string) {
	d.scenes.begin(title, words)
	d.Heading(title)
	d.Say("%s", words)
}

// lookAndPause runs the scenario's own way of looking at the platform. Its commands may well fail.
func (d Demo) lookAndPause(ctx context.Context, c harness.Console) error {
	fmt.Fprintln(d.Out)
	if err := d.perform(ctx, c, strings.Join(d.Scenario.Look, "\n")+"\ntrue"); err != nil {
		return err
	}
	return d.pause(ctx)
}

func (d Demo) pause(ctx context.Context) error {
	if d.Pace > 0 {
		poll.Pause(ctx, d.Pace)
		return ctx.Err()
	}
	fmt.Fprint(d.Out, "\n[Enter] ")
	terminal.AwaitEnter(ctx)
	if d.Live && terminal.Interactive() {
		const erasePrompt = "\x1b[A\r\x1b[K\x1b[A"
		fmt.Fprint(d.Out, erasePrompt)
	} else {
		fmt.Fprintln(d.Out)
	}
	return ctx.Err()
}
