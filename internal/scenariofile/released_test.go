package scenariofile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
)

// meaning is all that can be seen of a scenario with no platform.
func meaning(t *testing.T, s harness.Scenario) string {
	t.Helper()
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s\nlesson: %s\nsource: %s\n", s.Name, s.Summary, s.Lesson, s.Source)
	fmt.Fprintf(&out, "hints: %q\nlook: %q\ntempting: %s\n", s.Hints, s.Look, s.Tempting)
	for _, v := range s.Variants {
		in := v.Build(7)
		n := in.Needs
		fmt.Fprintf(&out, "variant %s: %s\n", v.Name, v.Summary)
		fmt.Fprintln(&out, "needs:", n.Workers, n.VCenter, n.BOSH, n.NSX, n.LeaderElection, n.EtcdQuota, n.RealNodes)
		fmt.Fprintln(&out, "phases:", in.Persist, in.Hold, in.RecoverWithin, "background:", in.Background != nil, "scope:", in.Scope != nil)
		for _, f := range in.Expected() {
			fmt.Fprintf(&out, "finding: %s %q %t\n", f.Cause, f.Subject, f.Escalate)
		}
		for _, check := range in.Checks {
			fmt.Fprintf(&out, "check: %s %t\n", check.Name, check.Public)
		}
		for _, invariant := range in.Invariants {
			fmt.Fprintf(&out, "invariant: %s %t %q\n", invariant.Name, invariant.AtEnd, invariant.Why)
		}
		for _, gauge := range in.Gauges {
			fmt.Fprintf(&out, "gauge: %s %t\n", gauge.Name, gauge.Public)
		}
	}
	err := fs.WalkDir(s.Scripts, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		script, err := fs.ReadFile(s.Scripts, path)
		fmt.Fprintf(&out, "--- %s\n%s", path, script)
		return err
	})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return out.String()
}

// The first release wrote each .txt file from the scenario beside it. Neither may be changed.
func TestReleasedFilesOpenAndMeanTheSame(t *testing.T) {
	g := NewWithT(t)
	paths, _ := filepath.Glob("testdata/released/*.yaml")
	g.Expect(paths).To(HaveLen(9))
	for _, path := range paths {
		s, err := Load(path)
		g.Expect(err).NotTo(HaveOccurred())
		want, err := os.ReadFile(strings.TrimSuffix(path, ".yaml") + ".txt")
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(meaning(t, s)).To(Equal(string(want)), path)
	}
}
