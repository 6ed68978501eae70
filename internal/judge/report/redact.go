package report

import (
	"reflect"
	"slices"

	"github.com/relapse-harness/relapse/internal/plumbing/secretforms"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Redactor takes a run's credentials out of its report.
type Redactor struct{ secretforms.Redactor }

// NewRedactor takes the run's credentials.
func NewRedactor(secrets []string) Redactor { return Redactor{secretforms.NewRedactor(secrets)} }

// Event returns a redacted copy of an event.
func (r Redactor) Event(e Event) Event {
	r.redact(reflect.ValueOf(&e).Elem())
	return e
}

// Run returns a redacted copy of a run, with its actions in order of time.
func (r Redactor) Run(run Run) Run {
	r.redact(reflect.ValueOf(&run).Elem())
	// report.json always has these two lists.
	run.Findings = append([]format.Finding{}, run.Findings...)
	run.Actions = append([]Action{}, run.Actions...)
	slices.SortStableFunc(run.Actions, func(a, b Action) int { return a.At.Compare(b.At) })
	return run
}

// redact reaches every string under v, so that a new field is covered without being listed here. It copies what v shares
// with the original before changing it. The tag redact:"no" marks relapse's own words, which a secret might happen to equal.
func (r Redactor) redact(v reflect.Value) {
	if v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(r.Text(v.String()))
	case reflect.Pointer:
		v.Set(r.redactedCopy(v.Elem()).Addr())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("redact") != "no" {
				r.redact(value)
			}
		}
	case reflect.Slice:
		items := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(items, v)
		for _, item := range items.Seq2() {
			r.redact(item)
		}
		v.Set(items)
	case reflect.Map:
		entries := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(r.redactedCopy(key), r.redactedCopy(value))
		}
		v.Set(entries)
	}
}

func (r Redactor) redactedCopy(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	r.redact(copied)
	return copied
}
