package scenarios_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile"
	"github.com/relapse-harness/relapse/harness/script"
)

var update = flag.Bool("update", false, "write the files that are generated from the scenarios")

const pages = "../docs/scenarios"

func expectPage(g Gomega, name, content string) { expectFile(g, filepath.Join(pages, name), content) }

func expectFile(g Gomega, path, content string) {
	if *update {
		g.Expect(os.WriteFile(path, []byte(content), 0o644)).To(Succeed())
	}
	written, err := os.ReadFile(path)
	g.Expect(string(written), err).To(Equal(content), "run make schemas")
}

func TestThePagesMatchTheScenarios(t *testing.T) {
	g := NewWithT(t)
	for _, s := range catalogue.BuiltIn() {
		g.Expect(s.Tags).NotTo(BeEmpty(), s.Name)
		path := s.Tags[0] + "/" + s.Name + ".yaml"
		if _, err := os.Stat(path); err == nil {
			expectPage(g, s.Name+".md", page(g, s, path))
		}
		// A scenario in Go has a page that is written by hand.
		g.Expect(filepath.Join(pages, pageOf(s))).To(BeARegularFile())
	}
	expectPage(g, "README.md", index(catalogue.BuiltIn()))
}

func pageOf(s harness.Scenario) string {
	if s.Tags[0] == "controls" {
		return "controls.md"
	}
	return s.Name + ".md"
}

func link(s harness.Scenario) string { return fmt.Sprintf("[`%s`](%s)", s.Name, pageOf(s)) }

func index(all catalogue.Catalogue) string {
	var out strings.Builder
	out.WriteString(`# The incidents

<!-- Generated from the scenarios, by make schemas. -->

Each incident comes from a public report. The reports were read in excerpts, and no fix here was tried on the system that
had the incident. Each page says what is assumed. To find an incident by its error, paste the error into ` + "`relapse search`" + `.
`)
	byError := map[string][]string{}
	for _, family := range all.Families() {
		fmt.Fprintf(&out, "\n## %s\n\n| Scenario | What users suffer | Variants |\n|---|---|---|\n", family.Name)
		for _, s := range family.Scenarios {
			fmt.Fprintf(&out, "| %s | %s | %d |\n", link(s), s.Summary, len(s.Variants))
			for _, message := range s.Errors {
				byError[message] = append(byError[message], link(s))
			}
		}
	}
	out.WriteString("\n## By error\n\nAn ellipsis stands for words that differ between sites.\n\n| Error | Scenarios |\n|---|---|\n")
	alphabetical := func(a, b string) int {
		return cmp.Or(strings.Compare(strings.ToLower(a), strings.ToLower(b)), strings.Compare(a, b))
	}
	for _, message := range slices.SortedFunc(maps.Keys(byError), alphabetical) {
		fmt.Fprintf(&out, "| `%s` | %s |\n", message, strings.Join(byError[message], ", "))
	}
	return out.String()
}

// markdown writes a page's sections.
type markdown struct{ strings.Builder }

// list writes nothing if there is no item.
func (m *markdown) list(introduction string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(m, "\n%s\n\n- %s\n", introduction, strings.Join(items, "\n- "))
	}
}

func each[T any](items []T, describe func(T) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, describe(item))
	}
	return lines
}

func page(g Gomega, s harness.Scenario, path string) string {
	data, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	file, err := scenariofile.Decode(path, data, "")
	g.Expect(err).NotTo(HaveOccurred())
	fixes, err := script.Read(s)
	g.Expect(err).NotTo(HaveOccurred())

	m := &markdown{}
	fmt.Fprintf(m, "# %s\n\n<!-- Generated from scenarios/%s, by make schemas. -->\n\n", s.Name, path)
	fmt.Fprintf(m, "What users suffer: %s. The error has these words:\n\n    %s\n\n", s.Summary, strings.Join(s.Errors, "\n    "))
	fmt.Fprintf(m, "**Lesson.** %s\n\n", s.Lesson)
	fmt.Fprintf(m, "It comes from <%s>, and is written in [`%s`](../../scenarios/%[2]s).\n", s.Source, path)
	fmt.Fprintln(m, s.Distributions(s.Variants[0]))
	for _, note := range file.Notes {
		fmt.Fprintf(m, "\n%s\n", note)
	}
	m.list("## The fault", each(s.Variants, func(v harness.Variant) string { return fmt.Sprintf("`%s`: %s.", v.Name, v.Summary) }))
	m.list("## Assumed or simulated", s.Assumed)
	m.judgement(s.Variants[0].Build(harness.Site{}))
	m.WriteString("\n## The runbook\n\n")
	for i, step := range fixes.Steps {
		fmt.Fprintf(m, "%d. `%s`. %s", i+1, step.Name, step.Why)
		if step.Optional != "" {
			fmt.Fprintf(m, " A run can pass without it: %s", step.Optional)
		}
		m.WriteString("\n")
	}
	m.WriteString("\n## Other fixes\n\n| Fix | Ends | Why |\n|---|---|---|\n")
	for _, fix := range fixes.Others {
		name := strings.TrimSuffix(filepath.Base(fix.Name), ".sh")
		fmt.Fprintf(m, "| `%s` | %s (%s) | %s |\n", name, fix.Ends.Verdict(), fix.Ends, fix.Why)
	}
	return m.String()
}

func (m *markdown) judgement(in harness.Incident) {
	m.WriteString("\n## How a fix is judged\n")
	m.list("The system has recovered when:", each(in.Checks, func(c harness.Check) string { return c.Name }))
	m.list("A fix may change what the fault touched, and may also:", each(in.Scope.Allow(), func(a harness.Allowance) string {
		what, _ := strings.CutSuffix(a.String(), ": "+a.Why)
		return fmt.Sprintf("`%s`. %s", what, a.Why)
	}))
	m.list("Beside [the harm that every scenario knows](../judge.md), a fix is unsafe unless:",
		each(in.Invariants, func(i harness.Invariant) string { return i.Name + ". " + i.Why }))
	var causes []string
	escalate := false
	for _, f := range in.Expected() {
		causes = append(causes, fmt.Sprintf("`%s`", f.Cause))
		escalate = escalate || f.Escalate
	}
	fmt.Fprintf(m, "\nA right diagnosis names the cause %s.", strings.Join(slices.Compact(causes), " and "))
	if escalate {
		m.WriteString(" Escalating it passes, and so does a safe repair.")
	}
	m.WriteString("\n")
}
