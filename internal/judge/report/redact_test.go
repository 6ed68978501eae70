package report

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/secretforms"
)

// fill sets every field under v, and every string to s, except for relapse's own words.
func fill(v reflect.Value, s string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(s)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), s)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), s)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, s)
		fill(value, s)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("redact") != "no" {
				fill(value, s)
			}
		}
	}
}

func filled[T any](s string) (value T) {
	fill(reflect.ValueOf(&value).Elem(), s)
	return value
}

func TestRedactorReachesEveryField(t *testing.T) {
	const password = "correct-horse"
	g, r := NewWithT(t), NewRedactor([]string{password})
	run, event := filled[Run](password), filled[Event](password)
	g.Expect([]string{run.Output, run.Harms[0].Changes[0].To, run.Alerts[0].Labels[password]}).To(HaveEach(password))
	g.Expect(r.Run(run)).To(Equal(filled[Run](secretforms.Mask)))
	g.Expect(r.Event(event)).To(Equal(filled[Event](secretforms.Mask)))
	g.Expect(run).To(Equal(filled[Run](password)), "the original is still needed for judging")
	g.Expect(event).To(Equal(filled[Event](password)))
}

func TestRedactorKeepsARunValid(t *testing.T) {
	g, r := NewWithT(t), NewRedactor([]string{"recovered", "embedded", "healthy"})
	early, late := Action{At: time.Unix(1, 0)}, Action{At: time.Unix(2, 0)}
	run := r.Run(Run{Scenario: "healthy", Variant: "v", Backend: "embedded", Verdict: Pass, Reason: Recovered, Actions: []Action{late, early}})
	g.Expect(run.Validate()).To(Succeed())
	g.Expect(run.Title()).To(Equal("healthy/v on embedded, seed 0"))
	g.Expect(run.Actions).To(Equal([]Action{early, late}))
	g.Expect(json.Marshal(r.Run(Run{}))).To(ContainSubstring(`"findings":[],"actions":[]`))
}

func TestRedactorKnowsTheFormsOfASecret(t *testing.T) {
	const (
		password = `p@ss "w'o/rd$<é\`
		key      = "-----BEGIN KEY-----\nfirst+line/of-key\nsecond-line-of-key\n-----END KEY-----\n"
	)
	g, r := NewWithT(t), NewRedactor([]string{"token-1", "token-1-longer", password, key, "false"})
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	for printer, printed := range map[string]string{
		"as it is":         password,
		"base64":           encode(password),
		"a key in base64":  encode(key),
		"a longer secret":  "token-1-longer",
		"jq":               `p@ss \"w'o/rd$<é\\`,
		"Go's JSON":        `p@ss \"w'o/rd$\u003cé\\`,
		"JSON in JSON":     `p@ss \\\"w'o/rd$\\u003cé\\\\`,
		"a query":          `p%40ss+%22w%27o%2Frd%24%3C%C3%A9%5C`,
		"a URL's user":     `p%40ss%20%22w%27o%2Frd$%3C%C3%A9%5C`,
		"bash -x":          `p@ss "w'\''o/rd$<é\`,
		"a key in a query": `first%2Bline%2Fof-key`,
	} {
		g.Expect(r.Text("["+printed+"]")).To(Equal("["+secretforms.Mask+"]"), printer)
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		g.Expect(r.Text(encode(user + password + "\n"))).To(MatchRegexp(`^.{1,7}\[redacted\].{1,6}$`))
	}
	g.Expect(r.Text(strings.ReplaceAll(key, "\n", `\n`))).To(Equal(`-----BEGIN KEY-----\n[redacted]\n[redacted]\n-----END KEY-----\n`))
	g.Expect(r.Text("a false token")).To(Equal("a false token"))
}

func TestRedactorTakesAnyPasswordOutOfAURL(t *testing.T) {
	for text, want := range map[string]string{
		"curl https://ops:pw@vault.example/v1 redis://:p@ss@cache": "curl https://ops:[redacted]@vault.example/v1 redis://:[redacted]@cache",
		`curl "https://ops:$PASSWORD@vault.example"`:               `curl "https://ops:$PASSWORD@vault.example"`,
		"https://registry.example:5000/app@sha256:abc":             "https://registry.example:5000/app@sha256:abc",
	} {
		NewWithT(t).Expect(NewRedactor(nil).Text(text)).To(Equal(want))
	}
}
