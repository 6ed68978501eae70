package report

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/secretforms"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const (
	mask = "[redacted]"
	// shortestSecret is the least length at which a secret can be told from an ordinary word, such as "false".
	shortestSecret = 6
)

// Redactor takes a run's credentials out of text.
type Redactor struct{ replacer *strings.Replacer }

// NewRedactor knows each secret as it is, in base64, and escaped for JSON, a URL or a shell.
// A secret of several lines, such as a PEM key, is known line by line.
func NewRedactor(secrets []string) Redactor {
	var forms []string
	for _, secret := range secrets {
		if len(secret) < shortestSecret {
			continue
		}
		forms = append(forms, secretforms.Base64(secret)...)
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			if len(line) >= shortestSecret && !strings.HasPrefix(line, "-----") {
				forms = append(forms, secretforms.Escaped(line)...)
			}
		}
	}
	// The first form that matches wins, and one secret can begin with another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, mask)
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

// passwordInURL leaves alone a variable that stands for the password.
var passwordInURL = regexp.MustCompile(`(://[^/\s:@]*:)[^\s/$"'][^\s/"']*@`)

// Text redacts a string. A password in a URL is taken out even if it is not a known secret.
func (r Redactor) Text(s string) string {
	return passwordInURL.ReplaceAllString(r.replacer.Replace(s), "${1}"+mask+"@")
}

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
