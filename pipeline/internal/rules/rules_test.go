package rules_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

type (
	app   = ruletest.App
	paths = map[string]http.HandlerFunc
)

var (
	object = ruletest.Object
	one    = []string{ruletest.Running}
)

// check is one cluster, and what doctor must say of it.
type check struct {
	name    string
	objects []string
	paths   paths
	// want has every finding, as "CAUSE SUBJECT". It is followed by " (workload)" for a tenant's, and " (repair)" if it has steps.
	want []string
	// says is a part of the output.
	says string
	// incomplete says that a configured system is not checked, for which doctor exits 3.
	incomplete bool
	dryRun     http.HandlerFunc
	mayNotList string
	// asksFirst has what is read only if the caller may, and so is not in doctor's role.
	asksFirst []string
	// more adds other systems to the target.
	more func(*testing.T, *access.Systems)
}

func findings(s survey.Survey) (all []string) {
	for _, d := range s.Diagnoses {
		for _, f := range d.Findings {
			line := string(f.Cause) + " " + f.Subject
			if d.Workload {
				line += " (workload)"
			}
			if len(d.Steps) > 0 {
				line += " (repair)"
			}
			all = append(all, line)
		}
	}
	slices.Sort(all)
	return all
}

// run gives each cluster to every rule, so that a check also shows that no other rule speaks up, and that symptoms fold.
func run(t *testing.T, checks ...check) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := ruletest.Cluster{Objects: c.objects, Paths: c.paths, DryRun: c.dryRun, MayNotList: c.mayNotList}.Start(t)
			if c.more != nil {
				c.more(t, server.Systems)
			}
			s := survey.Study(t.Context(), server.Systems, rules.All(), time.Minute, survey.AllChanges)
			var out strings.Builder
			s.Print(&out, true)
			if !slices.Equal(findings(s), slices.Sorted(slices.Values(c.want))) || !strings.Contains(out.String(), c.says) ||
				s.Incomplete() != c.incomplete {
				t.Errorf("want %q and the words %q, got %q:\n%s", c.want, c.says, findings(s), &out)
			}
			for _, read := range server.Read() {
				declared := slices.ContainsFunc(rules.All(), func(r rule.Rule) bool { return slices.Contains(r.Reads, read) })
				if !declared && read != "secrets" && !slices.Contains(c.asksFirst, read) {
					t.Errorf("no rule declares that it reads %s", read)
				}
			}
		})
	}
}

func list(items ...string) []string { return items }

func TestEachRuleIsComplete(t *testing.T) {
	all := rules.All()
	for i, r := range all {
		if r.Cause == "" || r.System == "" || r.Subject == "" || r.Evidence == "" || r.Detect == nil || r.Remedy == "" && !r.Symptom {
			t.Errorf("rule %q of %s lacks a field", r.Cause, r.System)
		}
		if slices.Contains(r.Reads, "secrets") {
			t.Errorf("%s would put Secrets in doctor's role", r.Cause)
		}
		for _, named := range slices.Concat(r.After, r.Explains, r.Refines) {
			if named.Check() != nil {
				t.Errorf("%s names %s, which has no rule", r.Cause, named)
			}
		}
		for _, later := range all[i+1:] {
			if later.Cause == r.Cause || r.Needs(later) {
				t.Errorf("%s and %s are the same, or depend on each other", r.Cause, later.Cause)
			}
		}
	}
}
