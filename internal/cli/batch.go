package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/machine"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

var backends = []string{string(harness.Embedded), string(harness.Kind)}

// batch runs jobs and reports on them.
type batch struct {
	backend, nodeImage, out string
	keep, kept              bool
	seed                    int64
	parallel                int
	shard                   shardFlag
	timeout                 time.Duration
	// retries is how often an inconclusive job is run again.
	retries int
	// epilogue, if set, is given all the runs, and speaks in place of their tally.
	epilogue func([]report.Run)
	page

	stdout io.Writer
	style  terminal.Style
	jobs   []job
	part   *report.Shard
	mu     sync.Mutex
	// runs has every attempt of each job.
	runs [][]report.Run
}

// addRunFlags are those that one run needs.
func (b *batch) addRunFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&b.backend, "backend", backends[0], "where the cluster runs: embedded or kind")
	flags.StringVar(&b.nodeImage, "node-image", "", "kind's node image, which decides the Kubernetes version (default kind's stock image)")
	flags.StringVar(&b.out, "out", "relapse-out", "the folder for reports and component logs")
	flags.Int64Var(&b.seed, "seed", 0, "0 has the published incident's names; others vary the names and the victims")
	_ = cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.MarkFlagDirname("out")
}

func (b *batch) addFlags(cmd *cobra.Command) {
	b.addRunFlags(cmd)
	flags := cmd.Flags()
	flags.IntVar(&b.parallel, "parallel", 0, "how many runs at once (default one for each core and GiB; on kind, for each 2 cores and 4 GiB)")
	flags.Var(&b.shard, "shard", "run only the I-th of N parts of the selection; relapse merge joins their reports")
	flags.DurationVar(&b.timeout, "timeout", harness.DefaultTimeout, "how long the remediation may take")
}

// check finds every mistake before anything boots, and before an earlier report is touched.
func (b *batch) check(cmd *cobra.Command) error {
	onKind := b.backend == string(harness.Kind)
	switch {
	case !slices.Contains(backends, b.backend):
		return text.Unknown("backend", b.backend, backends)
	case b.timeout <= 0:
		return errors.New("--timeout must be more than 0")
	case b.parallel < 1 && cmd.Flags().Changed("parallel"):
		return errors.New("--parallel must be at least 1")
	case b.nodeImage != "" && !onKind:
		return errors.New("--node-image needs --backend kind")
	case onKind:
		_, binaryErr := self.PodBinary()
		if _, err := engine.Ready(cmd.Context(), cmp.Or(b.nodeImage, engine.DefaultNodeImage)); err != nil || binaryErr != nil {
			return cmp.Or(err, binaryErr)
		}
	}
	if err := cmp.Or(machine.CheckOpenFiles(), machine.CheckWritable(os.TempDir())); err != nil {
		return err
	}
	return cmp.Or(checkOut(b.out), machine.CheckRoom(b.out))
}

// run does the jobs, and exits by their verdicts.
func (b *batch) run(cmd *cobra.Command, jobs []job) error {
	if err := b.start(cmd, jobs); err != nil {
		return err
	}
	all := b.report()
	appendStepSummary(cmd, all.Markdown())
	if b.kept {
		return exit.Error{Code: all.ExitCode(), Final: true}
	}
	return exit.With(all.ExitCode())
}

// start does the jobs and writes the report.
func (b *batch) start(cmd *cobra.Command, jobs []job) error {
	if err := b.check(cmd); err != nil {
		return err
	}
	b.jobs, b.part = b.shard.take(jobs)
	b.stdout, b.style, b.runs = cmd.OutOrStdout(), terminal.Detect(os.Stdout), make([][]report.Run, len(b.jobs))
	b.parallel = max(min(cmp.Or(b.parallel, fittingParallel(harness.Backend(b.backend))), len(b.jobs)), 1)
	if err := b.openPage(); err != nil {
		return err
	}
	defer b.closePage(cmd)
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(b.parallel)
	for i := range b.jobs {
		group.Go(func() error { return b.settle(ctx, i) })
	}
	err := group.Wait()
	all := b.report()
	if err := cmp.Or(err, all.Write(b.out)); err != nil {
		return exit.Error{Code: cmp.Or(all.ExitCode(), exit.Inconclusive), Err: err}
	}
	if b.epilogue != nil && cmd.Context().Err() == nil {
		b.epilogue(all.Runs)
	} else if b.epilogue == nil && len(b.jobs) != 1 {
		fmt.Fprintf(b.stdout, "\n%s\n", all.Tally())
	}
	fmt.Fprintln(b.stdout, "report:", text.Line(filepath.Join(b.out, "report.html")))
	return nil
}

// settle runs a job until it has a verdict, or has used up its retries.
func (b *batch) settle(ctx context.Context, i int) error {
	for left := b.retries; ctx.Err() == nil; left-- {
		if again, err := b.attempt(ctx, i, left > 0); err != nil || !again {
			return err
		}
	}
	return nil
}

func (b *batch) attempt(ctx context.Context, i int, mayRetry bool) (again bool, err error) {
	j, earlier := b.jobs[i], len(b.runs[i])
	logs := j.logs(earlier + 1)
	options := harness.Options{
		Backend: j.backend, NodeImage: b.nodeImage, Variant: j.variant.Name, Seed: j.seed, Logs: filepath.Join(b.out, logs),
		Exec: j.exec, Daemon: j.daemon, RBAC: j.rbac, Env: j.env, Timeout: b.timeout,
	}
	if err := clearLogs(options.Logs); err != nil {
		return false, err
	}
	// Phases are shown only when they cannot be mixed with another run's.
	if j.introduce != nil {
		j.introduce(ctx)
	} else if b.parallel == 1 && j.trial == nil {
		j.hooks.Progress = terminal.NewView(b.stdout, b.style, fmt.Sprintf("%s/%s: %s", j.scenario.Name, j.variant.Name, j.variant.Summary)).Show
	}
	// Writing after each run means that even a kill loses only the runs in progress.
	publish := func(run report.Run) error {
		run.Logs, run.Trial, run.Replay, run.Retried = logs, j.trial, b.replay(j), again
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.going, i)
		if b.runs[i] = append(b.runs[i][:earlier], run); !b.kept {
			terminal.Verdict(b.stdout, b.style, run, options.Logs)
		}
		return b.report().Write(b.out)
	}
	if b.keep {
		options.Keep = func(run report.Run, entrance harness.Entrance) {
			_ = publish(run) // The write is tried again, and reported, when the run ends.
			b.kept = true
			fmt.Fprintf(b.stdout, "The platform stays up until you press Ctrl-C here. To enter it, run in another terminal:\n  . %s\n", shellescape.Quote(entrance.Script))
			<-ctx.Done()
		}
	}
	j.hooks.Watch = b.follow(i)
	run, err := harness.Run(trace.With(ctx, j.hooks), j.scenario, options)
	if err != nil {
		return false, err
	}
	again = mayRetry && run.Verdict == report.Inconclusive && ctx.Err() == nil
	return again, publish(run)
}

func (b *batch) report() report.Report {
	return report.Report{Shard: b.part, Planned: len(b.jobs), Runs: slices.Concat(b.runs...)}
}
