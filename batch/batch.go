// Package batch does many runs at once, shows them as they go, and writes their report.
package batch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/batch/live"
	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Settings are the flags and the keys of relapse.yaml that hold for a whole batch. Their tags are as in harness.Options.
type Settings struct {
	// Parallel is how many runs are done at once.
	Parallel strictyaml.Count `json:"parallel,omitempty" flag:"parallel" in:"run gate verify parity coverage" help:"how many runs at once (default as many as the machine's cores and memory allow)"`
	// Out is the folder for reports and logs.
	Out string `json:"out,omitempty" path:"true" flag:"out" help:"the <folder> for reports and component logs"`
	// Stream prints the remediation's output as it runs.
	Stream bool `json:"stream,omitempty" flag:"stream" in:"run gate verify parity" help:"print the remediation's output as it runs"`
}

// Batch runs jobs and reports on them. It is used once.
type Batch struct {
	// Settings has the folder that is really written to, once Run has begun.
	Settings
	Shard Shard
	Page  Page
	// Retries is how often an inconclusive job is run again.
	Retries int
	// Keep leaves the platform up after the verdict, until the context ends.
	Keep bool
	// InTurn does the jobs one after another, and brings each as far as persist while the one before it is being treated.
	InTurn bool
	// Replay gives the command that does a job again.
	Replay func(Job) string
	// Summary, if set, is given the report once all jobs are done, and speaks in place of their tally.
	Summary func(report.Report)
	// Collect, if set, is given each verdict, one at a time. The batch then prints nothing, and writes only logs.
	Collect        func(report.Run)
	Stdout, Stderr io.Writer

	style terminal.Style
	jobs  []Job
	part  *report.Shard
	// outLock is held until this process ends, since the gate writes the report again after the runs.
	outLock *os.File
	// held is true once the batch has waited for a person.
	held bool

	mu sync.Mutex
	// runs has every attempt of each job.
	runs [][]report.Run
	// going has a way to see each job that is in progress.
	going map[int]progress
	done  bool
	// The report is not written again before nextWrite. unwritten is true while it lacks a verdict for that reason.
	nextWrite time.Time
	unwritten bool
}

// Run does this shard's jobs and writes the report. The verdicts are in Report, and are no error.
func (b *Batch) Run(ctx context.Context, jobs []Job) error {
	if err := b.open(jobs); err != nil {
		return err
	}
	if b.Page.Show {
		server, err := live.Serve(b.Page.Port, b.pageData)
		if err != nil {
			return fmt.Errorf("--ui: %w", err)
		}
		fmt.Fprintln(b.Stdout, "live page:", server.URL)
		defer b.closePage(ctx, server)
	}
	run := b.runTogether
	if b.InTurn {
		run = b.runInTurn
	}
	// The runs that were done are written even after an error.
	if err := cmp.Or(run(ctx), b.flush()); err != nil {
		return exit.Error{Code: cmp.Or(b.Report().ExitCode(), exit.Inconclusive), Err: err}
	}
	switch {
	case b.Collect != nil:
		return nil
	case b.Summary != nil:
		b.Summary(b.Report())
	case len(b.jobs) != 1:
		fmt.Fprintf(b.Stdout, "\n%s\n", b.Report().Tally())
	}
	fmt.Fprintln(b.Stdout, "report:", text.Line(filepath.Join(b.Out, "report.html")))
	return nil
}

func (b *Batch) open(jobs []Job) error {
	if err := b.prepareOut(); err != nil {
		return err
	}
	b.jobs, b.part = b.Shard.take(jobs, b.Replay)
	b.runs, b.going = make([][]report.Run, len(b.jobs)), map[int]progress{}
	// If this process is killed before its first verdict, an earlier report must not be taken for its own.
	if err := b.write(); err != nil {
		return fmt.Errorf("replace the earlier report: %w", err)
	}
	b.style, b.Parallel = terminal.Detect(os.Stdout), b.parallel()
	return nil
}

func (b *Batch) runTogether(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(int(b.Parallel))
	for i := range b.jobs {
		group.Go(func() error { return b.Settle(running, i) })
	}
	return group.Wait()
}

// Jobs are those of this shard, once Run has begun.
func (b *Batch) Jobs() []Job { return b.jobs }

// Report has the runs that have a verdict. It can be called at any time.
func (b *Batch) Report() report.Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.report()
}

// Exit ends a command with this code. An interrupt that only ended the wait for a person does not change it.
func (b *Batch) Exit(code int) error {
	if b.held {
		return exit.Error{Code: code, Final: true}
	}
	return exit.With(code)
}

func (b *Batch) report() report.Report {
	return report.Report{Shard: b.part, Planned: len(b.jobs), Runs: slices.Concat(b.runs...)}
}

func (b *Batch) write() error {
	if b.Collect != nil {
		return nil
	}
	b.unwritten = false
	return b.report().Write(b.Out)
}

// Each write renders every run so far. Once that is slow, it gets only a fixed share of the time, so a batch's cost stays linear.
const (
	slowWrite       = 100 * time.Millisecond
	restAfterAWrite = 50
)

func (b *Batch) writeIfDue() error {
	began := time.Now()
	if began.Before(b.nextWrite) {
		b.unwritten = true
		return nil
	}
	err := b.write()
	if took := time.Since(began); took > slowWrite && len(b.jobs) > 1 {
		b.nextWrite = time.Now().Add(restAfterAWrite * took)
	}
	return err
}

// flush writes the verdicts that were held back.
func (b *Batch) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.unwritten {
		return nil
	}
	return b.write()
}
