package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/sandbox"
)

// isolate gives each job its mode. It refuses to go on where the system lacks one, so that nothing ever runs unprotected in silence.
func (r *runner) isolate(jobs []batch.Job) error {
	for i := range jobs {
		j := &jobs[i]
		j.Isolate = r.modeOf(*j)
		if err := j.Isolation().Check(); err != nil && j.Isolate.Sandboxed() {
			return fmt.Errorf("--isolate is not possible on this system: %w", err)
		}
		err := cmp.Or(j.Isolation().Check(), j.StepIsolation(j.Scenario).Check())
		if err == nil {
			continue
		}
		problem := fmt.Sprintf("your commands cannot be confined: %v", err)
		if !agrees(r.cmd, "relapse: "+problem+".\nThey could reach your real clusters and change your files. Run them anyway?") {
			return fmt.Errorf("%s.\nGive --isolate if this system allows user namespaces, or --isolate=off to run them with all your access", problem)
		}
		r.Isolate, j.Isolate = harness.Unconfined, harness.Unconfined
	}
	return nil
}

func (r *runner) modeOf(j batch.Job) harness.Isolation {
	switch {
	case r.Isolate != harness.Confined:
		return r.Isolate
	case j.Secret && harness.Isolated.Check() == nil:
		// A trainee should not be able to read the answer.
		return harness.Isolated
	case j.Trial != nil && j.Scenario.File == "":
		// A built-in scenario's fixes are relapse's own.
		return harness.Unconfined
	}
	return harness.Confined
}

// blindCommands tell nothing of any scenario, or only what a drill allows.
var blindCommands = []string{"doctor", "heal", "capture", "finding", "escalate", "hint", "check", "solution", "version", "help"}

// refuseAnswers keeps an isolated remediation from asking relapse itself what the incident is.
func refuseAnswers(cmd *cobra.Command, _ []string) error {
	if sandbox.Inside() && !slices.Contains(blindCommands, cmd.Name()) {
		return fmt.Errorf("%s is not available in isolation, since it could give the answer away", cmd.CommandPath())
	}
	return nil
}
