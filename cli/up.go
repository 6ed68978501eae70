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

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

func upCommand() *cobra.Command {
	r := newRunner()
	var lifetime time.Duration
	// background is set in the process that holds the platform.
	var background bool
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
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if background {
				return r.hold(args[0], lifetime)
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
	r.attach(cmd)
	cmd.Flags().Lookup("isolate").Usage = "--isolate=off lets a scenario file's commands do all that you can"
	cmd.Flags().DurationVar(&lifetime, "lifetime", time.Hour, "how long the platform stays up if it is never taken down")
	cmd.Flags().BoolVar(&background, "background", false, "hold the platform in this process")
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
func (r *runner) hold(name string, lifetime time.Duration) error {
	syscall.CloseOnExec(scriptFD)
	if lifetime <= 0 {
		return errors.New("--lifetime must be more than 0")
	}
	if r.Isolate.Sandboxed() {
		return errors.New("up cannot isolate your own shell: use relapse run --isolate --exec COMMAND, or relapse drill")
	}
	if err := r.load(); err != nil {
		return err
	}
	chosen, err := r.one(name)
	if err != nil {
		return err
	}
	if r.Isolate.Sandboxed() {
		r.Isolate = harness.Confined
		fmt.Fprintf(r.cmd.ErrOrStderr(), "relapse: isolate in %s does not hold for your own shell\n", text.Line(r.configPath))
	}
	ctx, end := context.WithCancel(r.cmd.Context())
	defer end()
	r.cmd.SetContext(ctx)
	s, err := newSession(&r.batch, lifetime, end)
	if err != nil {
		return err
	}
	defer s.server.Close()
	j := r.job(chosen)
	j.Hooks = harness.Hooks{ByHand: s.awaitGrade, Again: s.awaitNextGrade}
	j.Introduce = func(context.Context) { fmt.Fprintf(r.batch.Stdout, "Reproducing %s…\n", j.Name()) }
	if err := r.start([]batch.Job{j}); err != nil {
		return err
	}
	return exit.With(r.batch.Report().ExitCode())
}
