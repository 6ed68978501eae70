package schemas_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/harness/scenariofile"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// examples are a page's blocks of YAML.
func examples(g Gomega, page string) (blocks []string) {
	text, err := os.ReadFile("../docs/" + page)
	g.Expect(err).NotTo(HaveOccurred())
	for _, block := range regexp.MustCompile("(?ms)^```yaml\n(.*?)^```$").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(block[1]))
	}
	g.Expect(blocks).NotTo(BeEmpty(), page)
	return blocks
}

func TestTheManualsScenariosCompile(t *testing.T) {
	g := NewWithT(t)
	_, _, err := scenariofile.Parse("tutorial.yaml", []byte(strings.Join(examples(g, "tutorial.md"), "")))
	g.Expect(err).NotTo(HaveOccurred())

	// The other pages show one key at a time, so each example gets the keys that it lacks.
	least := []string{
		"name: example", "summary: it is broken", "needs: {workers: 1}", "fault: [{run: ls}]", "signature: {run: ls, shows: [broken]}",
		"checks: [{name: it works, run: ls}]", "runbook: [{name: mend, why: It is broken., run: ls}]",
	}
	for _, example := range append(examples(g, "scenario-files.md"), examples(g, "judge.md")...) {
		whole := example
		for _, line := range least {
			if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+example, "\n"+key) {
				whole += line + "\n"
			}
		}
		_, _, err := scenariofile.Parse("example.yaml", []byte(whole))
		g.Expect(err).NotTo(HaveOccurred(), example)
	}
}

// These are only decoded, since they name files and programs of the reader's.
func TestTheManualsSettingsDecode(t *testing.T) {
	g := NewWithT(t)
	for _, example := range examples(g, "your-runbook.md") {
		g.Expect(strictyaml.Decode("site.yaml", []byte(example), new(sitefile.File))).To(Succeed(), example)
	}
	for _, example := range examples(g, "gate.md") {
		g.Expect(strictyaml.Decode("relapse.yaml", []byte(example), new(config.File))).To(Succeed(), example)
	}
}
