package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/batch"
	"github.com/relapse-harness/relapse/internal/judge/sandbox"
)

// isolate gives each job its mode. It refuses to go on where the system lacks one, so that nothing ever runs unprotected in silence.
func (r *runner) isolate(jobs []batch.Job) error {
	possible := map[harness.Isolation]bool{}
	for i, j := range jobs {
		mode := r.modeOf(j)
		jobs[i].Isolate = mode
		if possible[mode] {
			continue
		}
		err := mode.Check()
		switch {
		case err == nil:
			possible[mode] = true
		case mode.Sandboxed():
			return fmt.Errorf("--isolate is not possible on this system: %w", err)
		case agrees(r.cmd, fmt.Sprintf("The remediation cannot be confined: %v.\nIt could reach your real clusters and change your files. Run it anyway?", err)):
			r.Isolate, jobs[i].Isolate = harness.Unconfined, harness.Unconfined
		default:
			return fmt.Errorf("the remediation cannot be confined: %w.\nGive --isolate if this system allows user namespaces, or --isolate=off to run it with all your access", err)
		}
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
	return j.Isolation()
}

// blindCommands tell nothing of any scenario, or only what a drill allows.
var blindCommands = []string{"doctor", "heal", "finding", "escalate", "hint", "check", "solution", "version", "help"}

// refuseAnswers keeps an isolated remediation from asking relapse itself what the incident is.
func refuseAnswers(cmd *cobra.Command, _ []string) error {
	if sandbox.Inside() && !slices.Contains(blindCommands, cmd.Name()) {
		return fmt.Errorf("%s is not available in isolation, since it could give the answer away", cmd.CommandPath())
	}
	return nil
}
