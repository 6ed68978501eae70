package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// readyEngine checks that kind can run. It pulls a missing node image if the user agrees, or has set RELAPSE_PULL=1.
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
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return false
	}
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}
