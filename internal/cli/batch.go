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
	"github.com/relapse-harness/relapse/internal/engine"
	"github.com/relapse-harness/relapse/internal/exit"
	"github.com/relapse-harness/relapse/internal/report"
	"github.com/relapse-harness/relapse/internal/self"
	"github.com/relapse-harness/relapse/internal/terminal"
	"github.com/relapse-harness/relapse/internal/text"
)

var backends = []string{string(harness.Embedded), string(harness.Kind)}

// batch runs jobs and reports on them.
type batch struct {
	backend, nodeImage, out string
	keep, kept              bool
	seed                    int64
	parallel                int
	timeout                 time.Duration

	stdout io.Writer
	style  terminal.Style
	mu     sync.Mutex
	runs   []report.Run
}

// job is one run.
type job struct {
	choice
	exec  string
	trial *report.Trial
	// backend, if set, overrides the flag.
	backend harness.Backend
}

func (b *batch) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&b.backend, "backend", backends[0], "where the cluster runs: embedded or kind")
	flags.StringVar(&b.nodeImage, "node-image", "", "kind's node image, which decides the Kubernetes version (default kind's stock image)")
	flags.StringVar(&b.out, "out", "relapse-out", "the folder for reports and component logs")
	flags.Int64Var(&b.seed, "seed", 0, "0 has the published incident's names; others vary the names and the victims")
	flags.IntVar(&b.parallel, "parallel", 1, "how many runs at once; each needs about a core and 600 MB")
	flags.DurationVar(&b.timeout, "timeout", harness.DefaultTimeout, "how long the remediation may take")
	_ = cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.MarkFlagDirname("out")
}

// check finds every mistake before anything boots, and before an earlier report is touched.
func (b *batch) check(ctx context.Context) error {
	onKind := b.backend == string(harness.Kind)
	switch {
	case !slices.Contains(backends, b.backend):
		return text.Unknown("backend", b.backend, backends)
	case b.timeout <= 0:
		return errors.New("--timeout must be more than 0")
	case b.parallel < 1:
		return errors.New("--parallel must be at least 1")
	case b.out == "":
		return errors.New("--out is empty")
	case b.nodeImage != "" && !onKind:
		return errors.New("--node-image needs --backend kind")
	case onKind:
		_, binaryErr := self.PodBinary()
		if _, err := engine.Ready(ctx, cmp.Or(b.nodeImage, engine.DefaultNodeImage)); err != nil || binaryErr != nil {
			return cmp.Or(err, binaryErr)
		}
	}
	if err := writable(filepath.Join(b.out, "logs")); err != nil {
		return fmt.Errorf("--out %s cannot be written: %w", b.out, err)
	}
	return nil
}

func writable(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, dir := range []string{dir, filepath.Dir(dir)} {
		probe, err := os.MkdirTemp(dir, ".probe")
		if err != nil {
			return err
		}
		if err := os.Remove(probe); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) run(cmd *cobra.Command, jobs []job) error {
	if err := b.check(cmd.Context()); err != nil {
		return err
	}
	b.stdout, b.style, b.runs = cmd.OutOrStdout(), terminal.Detect(os.Stdout), make([]report.Run, len(jobs))
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(b.parallel)
	for i, j := range jobs {
		group.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			return b.runOne(ctx, i, j)
		})
	}
	err := group.Wait()
	all := b.report()
	if err := cmp.Or(err, all.Write(b.out)); err != nil {
		return exit.Error{Code: cmp.Or(all.ExitCode(), exit.Inconclusive), Err: err}
	}
	if len(jobs) > 1 {
		words := "%d passed, %d failed, %d inconclusive\n"
		if jobs[0].trial != nil {
			words = "%d as expected, %d not as expected, %d inconclusive\n"
		}
		fmt.Fprintf(b.stdout, "\n"+words, all.Count(report.Pass), all.Count(report.Fail), all.Count(report.Inconclusive))
	}
	fmt.Fprintln(b.stdout, "report:", text.Line(filepath.Join(b.out, "report.html")))
	if b.kept {
		return exit.Error{Code: all.ExitCode(), Final: true}
	}
	return exit.With(all.ExitCode())
}

func (b *batch) runOne(ctx context.Context, i int, j job) error {
	logs := filepath.Join("logs", fmt.Sprintf("%03d-%s-%s", i+1, j.scenario.Name, j.variant.Name))
	options := harness.Options{
		Backend: cmp.Or(j.backend, harness.Backend(b.backend)), NodeImage: b.nodeImage,
		Variant: j.variant.Name, Seed: b.seed, Exec: j.exec, Timeout: b.timeout, Logs: filepath.Join(b.out, logs),
	}
	if err := clearLogs(options.Logs); err != nil {
		return err
	}
	// Phases are shown only when they cannot be mixed with another run's.
	if b.parallel == 1 && j.trial == nil {
		options.Progress = terminal.NewView(b.stdout, b.style, fmt.Sprintf("%s/%s: %s", j.scenario.Name, j.variant.Name, j.variant.Summary)).Show
	}
	// Writing after each run means that even a kill loses only the runs in progress.
	publish := func(run report.Run) error {
		run.Logs, run.Trial = logs, j.trial
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.runs[i] = run; !b.kept {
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
	run, err := harness.Run(ctx, j.scenario, options)
	if err != nil {
		return err
	}
	return publish(run)
}

// clearLogs removes what an earlier run of the same name left.
func clearLogs(dir string) error {
	entries, _ := os.ReadDir(dir)
	var err error
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

func (b *batch) report() report.Report {
	return report.Report{Runs: slices.DeleteFunc(slices.Clone(b.runs), func(r report.Run) bool { return r.Verdict == "" })}
}
