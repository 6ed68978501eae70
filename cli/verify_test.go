package cli

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
)

func TestOnlyTakesATrialByAnyOfItsNames(t *testing.T) {
	g := NewWithT(t)
	r := commandLine(t, "verify")
	jobs, err := r.each([]string{"dead-webhook"}, r.trials)
	g.Expect(err).NotTo(HaveOccurred())
	for _, name := range []string{"leave-ignore", "leave-ignore.sh", "wrong/leave-ignore.sh"} {
		chosen, err := named(jobs, name)
		g.Expect(err).NotTo(HaveOccurred(), name)
		g.Expect(chosen).To(HaveLen(1), name)
		g.Expect(chosen[0].Trial.Name).To(Equal("wrong/leave-ignore.sh"), name)
	}
}

func TestOnlyRefusesAMistypedTrial(t *testing.T) {
	cmd := verifyCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	// The folder is refused later, so nothing boots even if --only is ignored.
	cmd.SetArgs([]string{"dead-webhook", "--only", "leave-ignroe", "--out", ""})
	NewWithT(t).Expect(cmd.Execute()).To(MatchError(HavePrefix(`unknown trial "leave-ignroe"; the nearest is "wrong/leave-ignore.sh"`)))
}

func TestADemoExpectsWhatVerifyDoes(t *testing.T) {
	g, r := NewWithT(t), commandLine(t, "demo")
	for _, s := range catalogue.BuiltIn() {
		trials, err := script.Trials(s, s.Variants, harness.Site{})
		g.Expect(err).NotTo(HaveOccurred())
		for _, variant := range s.Variants {
			jobs, err := r.demo(terminal.Prose{}, choice{scenario: s, variant: variant}, 0)
			g.Expect(jobs, err).To(HaveLen(2), s.Name)
			for _, j := range jobs {
				i := slices.IndexFunc(trials, func(t script.Trial) bool { return t.Name == j.Trial.Name && t.Variant.Name == j.Variant })
				g.Expect(*j.Trial).To(Equal(trials[i].Trial), "%s/%s", s.Name, variant.Name)
			}
		}
	}
}
