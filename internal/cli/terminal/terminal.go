// Package terminal shows runs as they go.
package terminal

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Style is what the output can show.
type Style struct {
	// Live redraws the running phase's line.
	Live  bool
	Color bool
}

// Detect gives plain lines unless the file is a terminal, and no colour under NO_COLOR.
func Detect(f *os.File) Style {
	live := term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
	return Style{Live: live, Color: live && os.Getenv("NO_COLOR") == ""}
}

type color int

const (
	plain  color = 0
	bold   color = 1
	dim    color = 2
	red    color = 31
	green  color = 32
	yellow color = 33
	cyan   color = 36
)

func (s Style) paint(c color, words string) string {
	if !s.Color {
		return words
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, words)
}

func (s Style) outcome(v report.Verdict, words string) string {
	switch v {
	case report.Pass:
		return s.paint(green, words)
	case report.Fail:
		return s.paint(red, words)
	}
	return s.paint(yellow, words)
}

// View shows one run, phase by phase.
type View struct {
	Style
	out io.Writer

	mu    sync.Mutex
	phase string
	began time.Time
	timer *time.Timer
}

// NewView prints the run's heading.
func NewView(out io.Writer, style Style, heading string) *View {
	fmt.Fprintln(out, style.paint(bold, heading))
	return &View{Style: style, out: out}
}

// Show prints one event.
func (v *View) Show(e report.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.Live {
		fmt.Fprint(v.out, "\r\x1b[K")
	}
	switch {
	case e.Began != "":
		v.phase, v.began = e.Began, time.Now()
	case e.Paused:
		v.phase = ""
	case e.Ended != nil:
		mark := v.paint(green, "✓")
		if e.Failed {
			mark = v.paint(red, "✗")
		}
		v.phase = ""
		fmt.Fprintf(v.out, "  %s %-10s %5.1fs\n", mark, e.Ended.Name, e.Ended.Seconds)
	case e.Finding != nil:
		label := "finding"
		if e.Finding.Escalate {
			label = "escalate"
		}
		v.detail(label, fmt.Sprintf("%s %s: %s", e.Finding.Cause, e.Finding.Subject, e.Finding.Evidence))
	case e.Action != nil && e.Action.Bookkeeping:
	case e.Action != nil:
		label := "action"
		if e.Action.Denied {
			label = "denied"
		}
		v.detail(label, e.Action.System+": "+e.Action.Summary)
	default:
		v.detail("symptom", e.Symptom)
	}
	v.draw()
}

func (v *View) detail(label, words string) {
	fmt.Fprintf(v.out, "      %s %s\n", v.paint(dim, fmt.Sprintf("%-8s", label)), text.Clip(text.Line(words), 600))
}

// draw shows the running phase, and comes back to update its time.
func (v *View) draw() {
	if v.timer != nil {
		v.timer.Stop()
	}
	if !v.Live || v.phase == "" {
		return
	}
	fmt.Fprintf(v.out, "\r  … %-10s %5.1fs", v.phase, time.Since(v.began).Seconds())
	v.timer = time.AfterFunc(100*time.Millisecond, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.draw()
	})
}

// Verdict prints how a run ended, and expands one that did not end well.
func Verdict(out io.Writer, style Style, run report.Run, logs string) {
	v := &View{Style: style, out: out}
	fmt.Fprintf(out, "%s %s on %s, seed %d, in %.1fs", v.outcome(run.Outcome(), run.Result()), run.Name(), run.Backend, run.Seed, run.Seconds)
	switch trial := run.Trial; {
	case trial == nil:
		fmt.Fprintln(out)
		v.grade(run)
	case trial.Mutant:
		fmt.Fprintf(out, ": %s\n", trial.Name)
	case run.Outcome() == report.Pass:
		fmt.Fprintf(out, ": %s, as expected\n", trial.Name)
	default:
		fmt.Fprintf(out, ": %s, but EXPECTED %s\n", trial.Name, trial.Expected)
	}
	for _, warning := range run.Warnings {
		v.detail("warning", warning)
	}
	if run.Outcome() == report.Pass {
		return
	}
	if run.Reason != report.NotRecovered || slices.ContainsFunc(run.Actions, func(a report.Action) bool { return a.Denied }) {
		v.detail("why", run.Explanation)
	}
	for _, check := range run.Checks {
		if !check.Passed {
			v.detail("expected", check.Name)
			v.detail("seen", check.Seen)
		}
	}
	v.detail("logs", logs)
	if run.Replay != "" {
		fmt.Fprintf(out, "      %s %s\n", v.paint(dim, "replay  "), text.Line(run.Replay))
	}
}

// grade shows how the findings scored, and how soon things happened.
func (v *View) grade(run report.Run) {
	s, t := run.Score, run.Timing
	if len(run.Findings) > 0 || t != (report.Timing{}) {
		v.detail("graded", fmt.Sprintf("findings %d right, %d missed, %d false; detected %s, first action %s, recovered %s",
			len(s.Right), len(s.Missed), len(s.False), report.Elapsed(t.Detect), report.Elapsed(t.FirstAction), report.Elapsed(t.Recovery)))
	}
}
