package terminal

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// longestEvent bounds the line of one event, whose words may be a remediation's own.
const longestEvent = 600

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
	v.erasePhase()
	defer v.drawPhase()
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
	case e.Finding != nil && e.Finding.Escalate:
		v.event("escalate", "%s %s: %s", e.Finding.Cause, e.Finding.Subject, e.Finding.Evidence)
	case e.Finding != nil:
		v.event("finding", "%s %s: %s", e.Finding.Cause, e.Finding.Subject, e.Finding.Evidence)
	case e.Action != nil && e.Action.Bookkeeping:
	case e.Action != nil && e.Action.Denied:
		v.event("denied", "%s: %s", e.Action.System, e.Action.Summary)
	case e.Action != nil:
		v.event("action", "%s: %s", e.Action.System, e.Action.Summary)
	case e.Alert != nil:
		v.event(report.LabelAlert, "%s", e.Alert)
	case e.Waiting != "":
		v.event("waiting for", "%s", e.Waiting)
	case e.Symptom != "":
		v.event("symptom", "%s", e.Symptom)
	}
}

// Output prints what the remediation has just printed.
func (v *View) Output(lines string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.erasePhase()
	defer v.drawPhase()
	for _, row := range text.Rows(text.Settled(lines)) {
		fmt.Fprintf(v.out, "      %s %s\n", v.paint(dim, "│"), row)
	}
}

func (v *View) event(label report.Label, format string, args ...any) {
	line := text.Clip(text.Line(fmt.Sprintf(format, args...)), longestEvent)
	v.printDetails(v.out, report.Detail{Label: label, Lines: []string{line}})
}

func (v *View) erasePhase() {
	if v.Live {
		fmt.Fprint(v.out, "\r\x1b[K")
	}
}

// drawPhase shows the running phase, and comes back to update its time.
func (v *View) drawPhase() {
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
		v.drawPhase()
	})
}
