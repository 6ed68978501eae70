package scenariofile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestLintWarnsOfACommandThatTheHostsLack(t *testing.T) {
	g := NewWithT(t)
	file := strings.Replace(least, "kubectl create namespace shop", "ssh worker-0 sudo lvextend", 1) +
		"setup: [{on: worker-0, run: 'mkdir /a; mkfs.ext4 /dev/sdb'}]"
	_, warnings, err := Parse("s.yaml", []byte(file))
	g.Expect(warnings, err).To(HaveExactElements(
		HavePrefix("s.yaml:12: the simulated hosts have no command mkfs.ext4"),
		HavePrefix("s.yaml:11: the simulated hosts have no command lvextend")))
	_, warnings, err = Parse("s.yaml", []byte(strings.Replace(file, "workers: 1", "workers: 1, realNodes: true", 1)))
	g.Expect(warnings, err).To(BeEmpty())
}

func TestTheBuiltInScenariosUseOnlyCommandsThatTheHostsHave(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob("../../scenarios/*/*.yaml")
	g.Expect(files, err).NotTo(BeEmpty())
	for _, file := range files {
		// The other files are manifests.
		if data, err := os.ReadFile(file); err == nil && strings.Contains(string(data), "\nrunbook:") {
			_, warnings, err := Lint(file)
			g.Expect(warnings, err).NotTo(ContainElement(ContainSubstring("have no command")))
		}
	}
}
