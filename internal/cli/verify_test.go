package cli

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyTakesATrialByAnyOfItsNames(t *testing.T) {
	g := NewWithT(t)
	jobs, err := selection{}.each([]string{"dead-webhook"}, new(batch).trials)
	g.Expect(err).NotTo(HaveOccurred())
	for _, name := range []string{"leave-ignore", "leave-ignore.sh", "wrong/leave-ignore.sh"} {
		chosen, err := named(jobs, name)
		g.Expect(err).NotTo(HaveOccurred(), name)
		g.Expect(chosen).To(HaveLen(1), name)
		g.Expect(chosen[0].trial.Name).To(Equal("wrong/leave-ignore.sh"), name)
	}
}

func TestOnlyRefusesAMistypedTrial(t *testing.T) {
	cmd := verifyCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	// The timeout is refused later, so nothing boots even if --only is ignored.
	cmd.SetArgs([]string{"dead-webhook", "--only", "leave-ignroe", "--timeout", "0"})
	NewWithT(t).Expect(cmd.Execute()).To(MatchError(HavePrefix(`unknown trial "leave-ignroe"; the nearest is "wrong/leave-ignore.sh"`)))
}
