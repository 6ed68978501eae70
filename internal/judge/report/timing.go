package report

import (
	"fmt"
	"strings"
)

// alertDetails has one detail for each alert's name, since one rule can fire for dozens of series.
func (r Run) alertDetails() []Detail {
	var firsts []Alert
	counts := map[string]int{}
	for _, alert := range r.Alerts {
		counts[alert.Name]++
		if counts[alert.Name] == 1 {
			firsts = append(firsts, alert)
		}
	}
	return several(LabelAlert, firsts, func(alert Alert) []string {
		words := line(alert.String())
		if counts[alert.Name] > 1 {
			words += fmt.Sprintf(", and %d more of that name", counts[alert.Name]-1)
		}
		if alert.Delay == nil {
			return []string{words}
		}
		delay := fmt.Sprintf("fired %.1fs after the fault; in production, after %s", alert.Delay.Seconds, alert.Delay.InProduction())
		return []string{words, delay}
	})
}

// afterFault is the time from the fault to the first alert, to the first action and to recovery.
func (r Run) afterFault() string {
	fault, injected := r.Timeline.timeOf(MarkFault, "")
	if !injected {
		return ""
	}
	var alerted *float64
	for _, alert := range r.Alerts {
		if alert.Delay != nil && (alerted == nil || alert.Delay.Seconds < *alerted) {
			alerted = &alert.Delay.Seconds
		}
	}
	// Timing counts from the remediation's start.
	started, remediated := r.Timeline.timeOf(MarkPhase, "remediate")
	fromFault := func(seconds *float64) *float64 {
		if seconds == nil || !remediated {
			return nil
		}
		return new(started - fault + *seconds)
	}
	return joinTimes([]namedTime{
		{"first alert", alerted}, {"first action", fromFault(r.Timing.FirstAction)}, {"recovered", fromFault(r.Timing.Recovery)},
	})
}

// timeOf finds the first mark of a kind. Any text matches the empty one.
func (s *Timeline) timeOf(kind MarkKind, words string) (at float64, found bool) {
	if s == nil {
		return 0, false
	}
	for _, mark := range s.Marks {
		if mark.Kind == kind && (words == "" || mark.Text == words) {
			return mark.At, true
		}
	}
	return 0, false
}

type namedTime struct {
	name    string
	seconds *float64
}

// joinTimes leaves out what did not happen.
func joinTimes(times []namedTime) string {
	var parts []string
	for _, t := range times {
		if t.seconds != nil {
			parts = append(parts, t.name+" "+Elapsed(t.seconds))
		}
	}
	return strings.Join(parts, ", ")
}
