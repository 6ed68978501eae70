package harness

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAScenarioFilesCommandsAreConfinedUnlessIsolationIsOff(t *testing.T) {
	for asked, want := range map[Isolation]Isolation{Confined: Confined, Isolated: Confined, IsolatedFiles: Confined, Unconfined: Unconfined} {
		NewWithT(t).Expect(Options{Isolate: asked}.StepIsolation(Scenario{File: "outage.yaml"})).To(Equal(want), "--isolate=%s", asked)
	}
}
