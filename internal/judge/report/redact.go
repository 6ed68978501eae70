package report

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Redactor takes a run's credentials out of text.
type Redactor struct{ replacer *strings.Replacer }

// NewRedactor knows each secret as it is and in base64, as a Secret or a kubeconfig holds it.
// A PEM key is known line by line.
func NewRedactor(secrets []string) Redactor {
	const mask = "[redacted]"
	var pairs []string
	for _, secret := range secrets {
		// A shorter one cannot be told from ordinary words, such as "false".
		if len(secret) < 6 {
			continue
		}
		pairs = append(pairs, base64.StdEncoding.EncodeToString([]byte(secret)), mask)
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) > 5 && !strings.HasPrefix(line, "-----") {
				pairs = append(pairs, line, mask)
			}
		}
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

// Text redacts a string.
func (r Redactor) Text(s string) string { return r.replacer.Replace(s) }

func (r Redactor) finding(f format.Finding) format.Finding {
	f.Cause, f.Subject, f.Evidence = format.Cause(r.Text(string(f.Cause))), r.Text(f.Subject), r.Text(f.Evidence)
	return f
}

func (r Redactor) action(a Action) Action {
	a.Summary = r.Text(a.Summary)
	return a
}

// Event redacts an event.
func (r Redactor) Event(e Event) Event {
	if e.Symptom = r.Text(e.Symptom); e.Finding != nil {
		e.Finding = new(r.finding(*e.Finding))
	} else if e.Action != nil {
		e.Action = new(r.action(*e.Action))
	}
	return e
}

// Run redacts a run, and puts its actions in order of time.
func (r Redactor) Run(run Run) Run {
	run.Explanation, run.Symptom = r.Text(run.Explanation), r.Text(run.Symptom)
	run.Findings, run.Actions = each(run.Findings, r.finding), each(run.Actions, r.action)
	run.Warnings, run.Score.False = each(run.Warnings, r.Text), each(run.Score.False, r.Text)
	run.Checks = each(run.Checks, func(c Check) Check { c.Seen = r.Text(c.Seen); return c })
	slices.SortStableFunc(run.Actions, func(a, b Action) int { return a.At.Compare(b.At) })
	return run
}

// each never returns nil, so that an empty list is [] in JSON.
func each[T any](items []T, change func(T) T) []T {
	out := make([]T, len(items))
	for i, item := range items {
		out[i] = change(item)
	}
	return out
}
