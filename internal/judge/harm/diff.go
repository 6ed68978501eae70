package harm

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// diff lists the fields that differ, in order of their paths.
func diff(before, after fields) (changes []report.FieldChange) {
	for _, path := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		if before[path] != after[path] {
			changes = append(changes, report.FieldChange{Field: path, From: before[path], To: after[path]})
		}
	}
	return changes
}

const (
	hidden = "(hidden)"
	// maxChanges is how many fields of one object a report shows.
	maxChanges = 20
)

// shown makes changes fit for a report: with no value of a Secret, and with long values cut to where they differ.
func (j *Judge) shown(r ref, changes []report.FieldChange) []report.FieldChange {
	changes = slices.Clone(changes[:min(len(changes), maxChanges)])
	for i, c := range changes {
		if r.is("secrets") && under(c.Field, "data") {
			changes[i].From, changes[i].To = hide(c.From, hidden), hide(c.To, "(hidden, and different)")
			continue
		}
		changes[i].From, changes[i].To = excerpts(j.Redact(c.From), j.Redact(c.To))
	}
	return changes
}

func hide(value, mask string) string {
	if value == "" {
		return ""
	}
	return mask
}

// excerpts keeps the part of two long values where they begin to differ.
func excerpts(from, to string) (string, string) {
	const context, length = 30, 160
	a, b := []rune(from), []rune(to)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	start := 0
	if max(len(a), len(b)) > length {
		start = max(same-context, 0)
	}
	cut := func(value []rune) string {
		end := min(start+length, len(value))
		return strings.Repeat("…", min(start, 1)) + string(value[start:end]) + strings.Repeat("…", min(len(value)-end, 1))
	}
	return cut(a), cut(b)
}

// describe names the first few changes in one line.
func describe(changes []report.FieldChange) string {
	const most = 3
	var parts []string
	for _, change := range changes[:min(len(changes), most)] {
		parts = append(parts, change.String())
	}
	if len(changes) > most {
		parts = append(parts, "and more")
	}
	return strings.Join(parts, "; ")
}
