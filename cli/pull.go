package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// readyKind checks that kind can run.
func readyKind(cmd *cobra.Command, image string) error {
	if err := readyEngine(cmd, image); err != nil {
		return err
	}
	_, err := self.PodBinary()
	return err
}

// readyEngine pulls a missing node image if the user agrees, or has set RELAPSE_PULL=1.
func readyEngine(cmd *cobra.Command, image string) error {
	_, err := engine.Ready(cmd.Context(), image)
	missing, ok := errors.AsType[engine.MissingImage](err)
	if !ok || !missing.Pullable() {
		return err
	}
	question := fmt.Sprintf("%s does not have the node image %s. Pull it now?", missing.Engine, text.Line(missing.Image))
	if os.Getenv("RELAPSE_PULL") != "1" && !agrees(cmd, question) {
		return err
	}
	if err := missing.Pull(cmd.Context(), cmd.ErrOrStderr()); err != nil {
		return err
	}
	_, err = engine.Ready(cmd.Context(), image)
	return err
}

// agrees asks the person at the terminal. With no terminal, the answer is no.
func agrees(cmd *cobra.Command, question string) bool {
	if !terminal.Interactive() || !term.IsTerminal(int(os.Stderr.Fd())) {
		return false
	}
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	select {
	case typed := <-terminal.Keys():
		answer := strings.ToLower(strings.TrimSpace(string(typed)))
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}
