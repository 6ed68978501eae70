package scenarios

import (
	"io/fs"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile"
	"github.com/relapse-harness/relapse/harness/script"
)

func TestEveryScenarioCanBeTaught(t *testing.T) {
	for _, s := range All() {
		fixes, err := script.Read(s)
		if !slices.ContainsFunc(fixes.Others, func(f harness.Fix) bool { return f.Name == s.Tempting }) || len(s.Look) == 0 {
			t.Errorf("%s needs a tempting fix and a way to look: %v", s.Name, err)
		}
		for _, v := range s.Variants {
			for _, invariant := range v.Build(harness.Site{}).Invariants {
				if invariant.Why == "" {
					t.Errorf("%s/%s does not say why %s", s.Name, v.Name, invariant.Name)
				}
			}
		}
	}
}

// The program only decodes its files until one is used, so this is where their mistakes show.
func TestEveryFileIsSoundAndInItsFamilysFolder(t *testing.T) {
	g := NewWithT(t)
	paths, _ := fs.Glob(files, "*/*.yaml")
	g.Expect(paths).NotTo(BeEmpty())
	for _, path := range paths {
		data, _ := files.ReadFile(path)
		s, _, err := scenariofile.Parse(path, data)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(s.Tags).NotTo(BeEmpty(), path)
		g.Expect(path).To(Equal(s.Tags[0] + "/" + s.Name + ".yaml"))
		g.Expect(s.Source).To(HavePrefix("https://"), path)
		g.Expect(s.Lesson).NotTo(BeEmpty(), path)
		g.Expect(s.Hints).NotTo(BeEmpty(), path)
		g.Expect(s.Fixes.Others[1].Name).To(HavePrefix("wrong/"), path+" needs two wrong fixes")
	}
}

func BenchmarkDecodingTheCatalogue(b *testing.B) {
	for b.Loop() {
		decodeFiles()
	}
}
