package alerts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const (
	plainFile = "groups:\n- name: g\n  labels: {team: a}\n  rules:\n  - alert: Down\n    expr: up == 0\n    for: 5m\n"
	manifest  = `apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: x}
spec:
  groups:
  - name: g
    partial_response_strategy: warn
    labels: {team: a}
    rules: [{alert: Down, expr: up == 0, for: 5m}]
`
)

func TestLoadTakesFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainFile)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain":          plainFile,
		"manifest":       manifest,
		"Windows":        "\ufeff" + strings.ReplaceAll(plainFile, "\n", "\r\n"),
		"UTF-16":         utf16,
		"rendered chart": "---\n# Source: a.yaml\n---\nkind: Service\nspec: {ports: []}\n---\n" + manifest + "---\n",
		"list":           "kind: List\nitems:\n- " + strings.ReplaceAll(strings.TrimSpace(manifest), "\n", "\n  "),
		"JSON":           "{\n\t\"groups\": [{\"name\": \"g\", \"rules\": [\n\t\t" + `{"alert": "Down", "expr": "up == 0", "for": "5m", "labels": {"team": "a"}}]}]}`,
		"anchor":         "base: &b {for: 5m, labels: {team: a}}\ngroups: [{name: g, rules: [{<<: *b, alert: Down, expr: up == 0}]}]",
	} {
		rules, err := Load(write(t, content))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if len(rules) != 1 || rules[0].Alert != "Down" || rules[0].For.String() != "5m" || rules[0].Labels["team"] != "a" {
			t.Errorf("%s: got %+v", name, rules)
		}
	}
}

func TestLoadNamesTheFileAndLine(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(plainFile, old, replacement, 1) }
	bomb := "r: &r {alert: A, expr: up}\nrs: &rs [" + strings.Repeat("*r,", 6000) + "]\ngroups: [{name: g, rules: *rs}]"
	for content, want := range map[string]string{
		"":                                   ":1: no rules were found",
		"just words":                         ":1: expected a Prometheus rule file",
		"group: []":                          ":1: expected a Prometheus rule file",
		"kind: Service":                      ":1: no rules were found",
		edit("up == 0", "sum(up"):            `:6: rule "Down": the expression does not parse`,
		edit("up == 0", "up[5m]"):            `:6: rule "Down": the expression gives a range vector`,
		edit("for: 5m", "fro: 5m"):           `:7: unknown key "fro"`,
		edit("5m", "five"):                   `:7: not a valid duration string: "five"`,
		edit("    for: 5m", "    for: a: b"): ":7: mapping values are not allowed",
		edit("alert: Down", "record: a:b"):   `:5: rule "a:b": invalid field 'for' in recording rule`,
		edit("    expr: up == 0\n", ""):      `:5: rule "Down" needs an expr`,
		edit("{team: a}", "{team: '{{'}"):    `:5: rule "Down": label "team"`,
		plainFile + "- name: g\n":            `:8: there are two groups named "g"`,
		"kind: Service\n---\n" + strings.Replace(manifest, "up == 0", "up ==", 1): `:11: rule "Down": the expression does not parse`,
		bomb: ":3: document contains excessive aliasing",
	} {
		path := write(t, content)
		_, err := Load(path)
		if err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("got %v\nwant %s", err, path+want)
		}
	}
}

func TestTheShippedRulesLoad(t *testing.T) {
	rules, err := Load("../../../deploy/alerts.yaml", "../../../deploy/alerts-incidents.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"RelapseFinding", "AdmissionWebhookFailing"} {
		if !slices.Contains(rules.Alerts(), name) {
			t.Errorf("%s is missing from %v", name, rules.Alerts())
		}
	}
}
