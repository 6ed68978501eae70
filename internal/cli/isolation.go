package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/sandbox"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// isolation is the flags that put the remediation in a sandbox.
type isolation struct {
	mode gate.Isolate
	read []string
}

func (i *isolation) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&i.mode, "isolate", "let the remediation reach only its folder and the platform; --isolate=files leaves it the network")
	flags.Lookup("isolate").NoOptDefVal = string(gate.IsolateAll)
	flags.StringArrayVar(&i.read, "isolate-read", nil, "another `path` that an isolated remediation can read; can be repeated")
}

// adopt takes from relapse.yaml what the flags do not say.
func (i *isolation) adopt(cmd *cobra.Command, c gate.Config) {
	given := cmd.Flags().Changed
	adopt(given("isolate"), &i.mode, c.Isolate)
	adoptList(given("isolate-read") || i.mode == "", &i.read, c.IsolateRead)
}

func (i isolation) policy() remediation.Isolation {
	return remediation.Isolation{Network: i.mode == gate.IsolateFiles, Read: i.read}
}

// check refuses to go on where the system cannot isolate, so that nothing ever runs unprotected in silence.
func (i isolation) check() error {
	if i.mode == "" && len(i.read) > 0 {
		return errors.New("--isolate-read needs --isolate")
	}
	if i.mode == "" {
		return nil
	}
	for _, path := range i.read {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("--isolate-read: %w", err)
		}
	}
	if err := i.policy().Check(); err != nil {
		return fmt.Errorf("--isolate is not possible on this system: %w", err)
	}
	return nil
}

// hook isolates the remediation, and hides these paths from it.
func (i isolation) hook(hidden []string) func(*remediation.Config) {
	return func(c *remediation.Config) {
		if i.mode == "" {
			return
		}
		policy := i.policy()
		policy.Hide = hidden
		c.Isolation = &policy
		// The run tells the remediation of its other servers, such as Prometheus, in variables that a user cannot set.
		for _, setting := range c.Env {
			key, value, _ := strings.Cut(setting, "=")
			if strings.HasPrefix(key, "RELAPSE_") && strings.HasSuffix(key, "_URL") {
				c.Reach = append(c.Reach, value)
			}
		}
	}
}

func (i isolation) flags() (line string) {
	switch i.mode {
	case gate.IsolateAll:
		line = " --isolate"
	case gate.IsolateFiles:
		line = " --isolate=files"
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
