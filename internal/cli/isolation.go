package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/sandbox"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// isolation is the flags that say how far a remediation is kept from the user's machine.
type isolation struct {
	mode remediation.Mode
	read []string
}

func (i *isolation) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&i.mode, "isolate",
		"also hide your files from the remediation; --isolate=files does that but leaves it the network, and --isolate=off lets it do all that you can")
	flags.Lookup("isolate").NoOptDefVal = string(remediation.Isolated)
	flags.StringArrayVar(&i.read, "isolate-read", nil, "another `path` that an isolated remediation can read; can be repeated")
}

// adopt takes from relapse.yaml what the flags do not say.
func (i *isolation) adopt(cmd *cobra.Command, c gate.Config) {
	given := cmd.Flags().Changed
	adopt(given("isolate"), &i.mode, c.Isolate)
	adoptList(given("isolate-read") || !i.mode.Sandboxed(), &i.read, c.IsolateRead)
}

// modeOf is the mode in which a job's remediation runs.
func (i isolation) modeOf(j job) remediation.Mode {
	builtInFix := j.trial != nil && j.scenario.File == ""
	switch {
	case j.graded != nil:
		// The user's own shell does the work, and relapse did not start it.
		return remediation.Unconfined
	case i.mode != remediation.Confined:
		return i.mode
	case j.secret && remediation.Isolated.Check() == nil:
		// A trainee should not be able to read the answer.
		return remediation.Isolated
	case !j.secret && (builtInFix || harness.IsBuiltIn(j.exec)):
		return remediation.Unconfined
	}
	return remediation.Confined
}

// check refuses to go on where the system cannot give a job its mode, so that nothing ever runs unprotected in silence.
func (i *isolation) check(cmd *cobra.Command, jobs []job) error {
	if len(i.read) > 0 && !i.mode.Sandboxed() {
		return errors.New("--isolate-read needs --isolate")
	}
	for _, path := range i.read {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("--isolate-read: %w", err)
		}
	}
	for _, j := range jobs {
		mode := i.modeOf(j)
		if mode == remediation.Isolated && j.alerting.webhook != "" {
			return errors.New("--alert-webhook cannot reach a remediation that has a network of its own; use --isolate=files")
		}
		err := mode.Check()
		switch {
		case err == nil:
		case mode.Sandboxed():
			return fmt.Errorf("--isolate is not possible on this system: %w", err)
		case agrees(cmd, fmt.Sprintf("The remediation cannot be confined: %v.\nIt could reach your real clusters and change your files. Run it anyway?", err)):
			i.mode = remediation.Unconfined
		default:
			return fmt.Errorf("the remediation cannot be confined: %w.\nGive --isolate if this system allows user namespaces, or --isolate=off to run it with all your access", err)
		}
	}
	return nil
}

// hook shows a sandboxed remediation the paths that the user has named, and hides these from it.
func (i isolation) hook(hidden []string) func(*remediation.Config) {
	return func(c *remediation.Config) { c.Isolation.Read, c.Isolation.Hide = i.read, hidden }
}

func (i isolation) flags() (line string) {
	switch i.mode {
	case remediation.Isolated:
		line = " --isolate"
	case remediation.IsolatedFiles, remediation.Unconfined:
		line = " --isolate=" + string(i.mode)
	}
	for _, path := range i.read {
		line += " --isolate-read " + text.Word(path)
	}
	return line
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
