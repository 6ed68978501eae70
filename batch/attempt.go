package batch

import (
	"context"
	"fmt"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// attempt is one try at one job.
type attempt struct {
	*Batch
	job Job
	// index is the job's place in the batch, and earlier the number of its attempts before this one.
	index, earlier int
	// logs is relative to the report.
	logs   string
	screen *screen
}

func (b *Batch) newAttempt(index int) attempt {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := attempt{Batch: b, job: b.jobs[index], index: index, earlier: len(b.runs[index]), screen: &screen{}}
	a.logs = a.job.logs(a.earlier + 1)
	return a
}

// Settle runs one of Jobs until it has a verdict, or has used up its retries. The runs are added to any that it has had.
func (b *Batch) Settle(ctx context.Context, index int) error {
	for left := b.Retries; ctx.Err() == nil; left-- {
		a := b.newAttempt(index)
		a.begin(ctx)
		run, err := a.judge(ctx)
		if err != nil {
			return err
		}
		run.Retried = left > 0 && mayChange(run) && ctx.Err() == nil
		if err := a.publish(run); err != nil || !run.Retried {
			return err
		}
	}
	return nil
}

// mayChange reports whether another try could give a verdict. What the platform does not model, it will not model next time.
func mayChange(run report.Run) bool {
	return run.Verdict == report.Inconclusive && run.Reason != report.NotModelled
}

// showsPhases is true only where they cannot be mixed with another run's.
func (a attempt) showsPhases() bool {
	return a.Parallel == 1 && a.Collect == nil && a.job.Introduce == nil && a.job.Trial == nil
}

// begin starts to show the run.
func (a attempt) begin(ctx context.Context) {
	if a.job.Introduce != nil {
		a.job.Introduce(ctx)
	}
	var view *terminal.View
	if a.showsPhases() {
		variant, _ := a.job.Scenario.Variant(a.job.Variant) // harness.Run reports an unknown one.
		view = terminal.NewView(a.Stdout, a.style, a.job.Name()+": "+variant.Summary)
	}
	a.screen.openOn(view)
}

func (a attempt) judge(ctx context.Context) (report.Run, error) {
	options := a.job.Options
	options.Logs = filepath.Join(a.Out, a.logs)
	if err := clearLogs(options.Logs); err != nil {
		return report.Run{}, fmt.Errorf("remove an earlier run's logs: %w", err)
	}
	if a.Keep {
		options.Keep = func(run report.Run, entrance harness.Entrance) { a.keep(ctx, run, entrance) }
	}
	options.Hooks = a.hooks()
	return harness.Run(ctx, a.job.Scenario, options)
}

func (a attempt) hooks() harness.Hooks {
	j, hooks := a.job, a.job.Hooks
	if a.Page.Show {
		hooks.Watch = a.follow
	}
	if j.Hooks.Again != nil {
		hooks.Again = func(ctx context.Context, run report.Run) bool {
			_ = a.publish(run) // The write is tried again, and reported, when the run ends.
			return j.Hooks.Again(ctx, run)
		}
	}
	stream := a.printLine
	if a.showsPhases() {
		hooks.Progress, stream = a.screen.show, a.screen.output
	}
	if a.Stream {
		hooks.Stream = stream
	}
	return hooks
}

// printLine streams a line of output among those of other runs, so it says whose it is.
func (a attempt) printLine(line string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fmt.Fprintf(a.Stdout, "%s | %s\n", filepath.Base(a.logs), text.Line(line))
}

func (a attempt) keep(ctx context.Context, run report.Run, entrance harness.Entrance) {
	_ = a.publish(run) // The write is tried again, and reported, when the run ends.
	a.held = true
	fmt.Fprintln(a.Stdout, "The platform stays up until you press Ctrl-C here. To enter it, run in another terminal:")
	fmt.Fprintln(a.Stdout, "  .", shellescape.Quote(entrance.Script))
	<-ctx.Done()
}

// publish completes a run, prints its verdict and writes the report, so that even a kill loses only the latest runs.
// A second call replaces the first's run.
func (a attempt) publish(run report.Run) error {
	run = a.job.annotated(run)
	redact := report.NewRedactor(remediation.Secrets(a.job.Env)).Text
	run.Logs, run.Replay = a.logs, redact(a.Replay(a.job))
	if run.OtherBackend != "" {
		elsewhere := a.job
		// Each of the last two is for one backend only.
		elsewhere.Backend, elsewhere.Kubernetes, elsewhere.NodeImage = harness.Backend(run.OtherBackend), "", ""
		run.OtherReplay = redact(a.Replay(elsewhere))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.going, a.index)
	a.runs[a.index] = append(a.runs[a.index][:a.earlier], run)
	switch {
	case a.Collect != nil:
		a.Collect(run)
	case !a.held:
		terminal.Verdict(a.Stdout, a.style, run, filepath.Join(a.Out, a.logs))
	}
	return a.writeIfDue()
}
