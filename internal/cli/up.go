package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// upping is the flags of up.
type upping struct {
	batch
	remedy
	lifetime time.Duration
	// background is set in the process that holds the platform.
	background bool
}

func upCommand() *cobra.Command {
	u := upping{batch: batch{parallel: 1, timeout: harness.DefaultTimeout}, remedy: remedy{exec: harness.DefaultExec}}
	cmd := &cobra.Command{
		Use:   "up NAME[/VARIANT] | FILE.yaml[/VARIANT]",
		Short: "Reproduce an incident and leave it up, for a remediation that you start yourself",
		Long: `Reproduce an incident, and return once its fault persists. Pass the output to eval, which points your shell at the platform.
Repair the incident in any way that you like. relapse grade then gives the verdict, and relapse down ends the platform.

From then on, that shell's kubectl and ssh reach the platform or nothing: not after relapse down, and not if up has failed.

Exits 3 if the incident could not be reproduced, and 2 on bad usage. Its output then ends in "false", so that eval fails too.`,
		Example: `  eval "$(relapse up dead-webhook)"
  ansible-playbook fix.yml
  relapse grade
  relapse down`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			if u.background {
				return u.hold(cmd, args[0])
			}
			disconnect, err := remediation.Disconnect()
			if err != nil {
				return err
			}
			connect, err := startInBackground(cmd.Context())
			if err != nil {
				return err
			}
			fmt.Fprint(cmd.OutOrStdout(), disconnect, string(connect))
			return nil
		},
	}
	u.addRunFlags(cmd)
	u.addIdentityFlags(cmd)
	cmd.Flags().DurationVar(&u.lifetime, "lifetime", time.Hour, "how long the platform stays up if it is never taken down")
	cmd.Flags().BoolVar(&u.background, "background", false, "hold the platform in this process")
	_ = cmd.Flags().MarkHidden("background")
	return cmd
}

// failEval answers a command line that was meant as up, and has failed in any way. A script that went on would otherwise run its
// remediation against whatever its shell was set to, so this disconnects the shell, and then fails.
func failEval(failed *cobra.Command) {
	nearUp := func(word string) bool {
		return word == "pu" || levenshtein.ComputeDistance(strings.ToLower(word), "up") <= 1
	}
	meant := failed.Name() == "up" || !failed.HasParent() && slices.ContainsFunc(os.Args[1:], nearUp)
	if !meant || failed.Flags().Changed("background") || term.IsTerminal(int(os.Stdout.Fd())) {
		return
	}
	// The commands that it could give still disconnect kubectl.
	disconnect, _ := remediation.Disconnect()
	fmt.Println(disconnect + "false")
}

// scriptFD is the descriptor on which the background process gives the shell's environment, once the fault persists.
const scriptFD = 3

// startInBackground runs this command line again in a session of its own, which outlives this process and its terminal.
func startInBackground(ctx context.Context) (script []byte, err error) {
	binary, err := self.Binary()
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("make a pipe to the background process: %w", err)
	}
	defer reader.Close()
	args := slices.Insert(slices.Clone(os.Args[1:]), slices.Index(os.Args, "up"), "--background")
	holder := exec.Command(binary, args...)
	holder.Stdout, holder.Stderr, holder.ExtraFiles = os.Stderr, os.Stderr, []*os.File{writer}
	holder.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = holder.Start()
	writer.Close()
	if err != nil {
		return nil, fmt.Errorf("start the background process: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = holder.Process.Signal(syscall.SIGTERM) })
	script, _ = io.ReadAll(reader)
	if stop() && len(script) > 0 {
		return script, nil
	}
	// The background process has said what went wrong.
	err = holder.Wait()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && failure.ExitCode() > 0 {
		return nil, exit.With(failure.ExitCode())
	}
	return nil, exit.Error{Code: exit.Inconclusive, Err: errors.New("the platform ended before the incident was reproduced")}
}

// hold is the background process. It does one run, whose remediation is whatever the user does until they ask for a grade.
func (u *upping) hold(cmd *cobra.Command, name string) error {
	syscall.CloseOnExec(scriptFD)
	if u.lifetime <= 0 {
		return errors.New("--lifetime must be more than 0")
	}
	chosen, err := selection{}.one(name)
	if err != nil {
		return err
	}
	if err := u.load(); err != nil {
		return err
	}
	ctx, end := context.WithCancel(cmd.Context())
	defer end()
	cmd.SetContext(ctx)
	s, err := newStanding(&u.batch, u.lifetime, end)
	if err != nil {
		return err
	}
	defer s.close()
	j := job{choice: chosen, remedy: u.remedy, seed: u.seed, backend: harness.Backend(u.backend), graded: s.awaitNextGrade}
	j.hooks.ByHand = s.awaitGrade
	j.introduce = func(context.Context) {
		fmt.Fprintf(u.stdout, "Reproducing %s/%s…\n", chosen.scenario.Name, chosen.variant.Name)
	}
	if err := u.start(cmd, []job{j}); err != nil {
		return err
	}
	return exit.With(u.report().ExitCode())
}
