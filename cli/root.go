// Package cli is the command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func rootCommand(more ...*cobra.Command) *cobra.Command {
	// Kubernetes' packages register flags there, such as a --version of their own, and cobra would offer them.
	pflag.CommandLine = pflag.NewFlagSet("relapse", pflag.ContinueOnError)
	root := &cobra.Command{
		Use:   "relapse",
		Short: "Reproduce real Kubernetes incidents, and prove whether a remediation recovers them",
		Long: `Reproduce a real Kubernetes incident on this machine, run a remediation against it, and say whether that recovered
the system without harm. A remediation is any command, such as your runbook.

Start with list and run. To test runbooks that you already have, use init. To diagnose a real cluster, use doctor.`,
		Example: `  relapse list
  relapse run cns-flood
  relapse run dead-webhook/deadlock --exec ./my-runbook.sh`,
		Version: version(), SilenceErrors: true, SilenceUsage: true, PersistentPreRunE: refuseAnswers,
	}
	commands := append(slices.Concat(more, drillCommands(), findingCommands()),
		listCommand(), searchCommand(), describeCommand(), runCommand(), verifyCommand(), parityCommand(), demoCommand(), drillCommand(),
		initCommand(), upCommand(), gradeCommand(), downCommand(),
		gateCommand(), compareCommand(), mergeCommand(), siteCommand(), coverageCommand(),
		newCommand(), lintCommand(), cleanCommand(), versionCommand(),
	)
	addByTask(root, commands...)
	root.SetFlagErrorFunc(explainFlag)
	for _, cmd := range root.Commands() {
		if cmd.Args != nil {
			cmd.Args = explainCount(cmd.Args)
		}
	}
	return root
}

// Main runs the command line, with these commands added, and returns the exit code.
func Main(more ...*cobra.Command) int {
	// client-go and gRPC would log each request that a check expects to fail.
	klog.SetLogger(logr.Discard())
	root := rootCommand(more...)
	// A reader that goes away, such as head, must not cost the report. Ignoring the signal would pass that on to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil {
		failEval(cmd)
	}
	status, has := errors.AsType[exit.Error](err)
	if err != nil && (!has || status.Err != nil) && !readerHasLeft(err) {
		for line := range strings.Lines("relapse: " + err.Error()) {
			fmt.Fprintln(os.Stderr, text.Line(line))
		}
	}
	switch {
	case ctx.Err() != nil && !status.Final:
		return exit.Interrupted
	case has:
		return status.Code
	case err != nil:
		return exit.Usage
	}
	return 0
}

// readerHasLeft reports whether err only says that a reader such as head has had enough.
func readerHasLeft(err error) bool {
	write, ok := errors.AsType[*os.PathError](err)
	return ok && write.Path == os.Stdout.Name() && errors.Is(write, syscall.EPIPE)
}

func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return text.Unknown("flag", "--"+unknown.GetSpecifiedName(), names)
}

// explainCount shows what a command takes. cobra's own error gives only a number, or calls a surplus argument an unknown command.
func explainCount(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) == nil {
			return nil
		}
		problem := "an argument is missing"
		if len(args) > 0 && check(cmd, append(slices.Clone(args), "one more")) != nil {
			problem = fmt.Sprintf("unexpected argument %q", args[len(args)-1])
		}
		return fmt.Errorf("%s; usage: %s", problem, cmd.UseLine())
	}
}
