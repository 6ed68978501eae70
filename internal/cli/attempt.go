package cli

import (
	"context"
	"fmt"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// attempt is one try at one job of a batch.
type attempt struct {
	batch *batch
	job   job
	// index is the job's place in the batch, and earlier the number of its attempts before this one.
	index, earlier int
	// logs is relative to the report.
	logs string
}

// settle runs a job until it has a verdict, or has used up its retries.
func (b *batch) settle(ctx context.Context, index int) error {
	for left := b.retries; ctx.Err() == nil; left-- {
		a := attempt{batch: b, job: b.jobs[index], index: index, earlier: len(b.runs[index])}
		a.logs = a.job.logs(a.earlier + 1)
		run, err := a.run(ctx)
		if err != nil {
			return err
		}
		run.Retried = left > 0 && mayChange(run) && ctx.Err() == nil
		if err := a.publish(run); err != nil {
			return err
		}
		if !run.Retried {
			return nil
		}
	}
	return nil
}

// mayChange reports whether another try could give a verdict. What the platform does not model, it will not model next time.
func mayChange(run report.Run) bool {
	return run.Verdict == report.Inconclusive && run.Reason != report.NotModelled
}

func (a attempt) run(ctx context.Context) (report.Run, error) {
	b, j := a.batch, a.job
	options := harness.Options{
		Backend: j.backend, NodeImage: b.nodeImage, Variant: j.variant.Name, Seed: j.seed, Logs: filepath.Join(b.out, a.logs),
		Exec: j.exec, Daemon: j.daemon, RBAC: j.rbac, Env: j.env, Timeout: b.timeout, Isolate: b.isolation.modeOf(j),
	}
	if err := clearLogs(options.Logs); err != nil {
		return report.Run{}, fmt.Errorf("remove an earlier run's logs: %w", err)
	}
	if b.keep {
		options.Keep = func(run report.Run, entrance harness.Entrance) { a.keep(ctx, run, entrance) }
	}
	if j.introduce != nil {
		j.introduce(ctx)
	}
	scenario, hooks := b.site.under(j.scenario, a.hooks())
	return harness.Run(trace.With(ctx, hooks), scenario, options)
}

func (a attempt) hooks() trace.Hooks {
	b, j := a.batch, a.job
	hooks := j.alerting.hook(j.hooks, j.scenario.Name+"/"+j.variant.Name)
	hooks.Watch, hooks.ControlWatch = b.follow(a.index), j.controlWatch
	hooks.Remediation = chain(hooks.Remediation, b.isolation.hook(b.hidden))
	if j.graded != nil || j.secret {
		hooks.Remediation = chain(hooks.Remediation, func(c *remediation.Config) { c.Env = append(c.Env, format.ByHandVariable+"=1") })
	}
	if j.graded != nil {
		hooks.Again = func(ctx context.Context, run report.Run) bool {
			_ = a.publish(run) // The write is tried again, and reported, when the run ends.
			return j.graded(ctx)
		}
	}
	stream := a.printLine
	// Phases are shown only when they cannot be mixed with another run's.
	if j.introduce == nil && b.parallel == 1 && j.trial == nil {
		view := terminal.NewView(b.stdout, b.style, fmt.Sprintf("%s/%s: %s", j.scenario.Name, j.variant.Name, j.variant.Summary))
		hooks.Progress, stream = view.Show, view.Output
	}
	if b.stream {
		hooks.Remediation = chain(hooks.Remediation, func(c *remediation.Config) { c.Stream = stream })
	}
	return hooks
}

// printLine streams a line of output among those of other runs, so it says whose it is.
func (a attempt) printLine(line string) {
	a.batch.mu.Lock()
	defer a.batch.mu.Unlock()
	fmt.Fprintf(a.batch.stdout, "%s | %s\n", filepath.Base(a.logs), text.Line(line))
}

func (a attempt) keep(ctx context.Context, run report.Run, entrance harness.Entrance) {
	_ = a.publish(run) // The write is tried again, and reported, when the run ends.
	a.batch.kept = true
	fmt.Fprintln(a.batch.stdout, "The platform stays up until you press Ctrl-C here. To enter it, run in another terminal:")
	fmt.Fprintln(a.batch.stdout, "  .", shellescape.Quote(entrance.Script))
	<-ctx.Done()
}

// publish completes a run, prints its verdict and writes the report, so that even a kill loses only the runs in progress.
// A second call replaces the first's run.
func (a attempt) publish(run report.Run) error {
	b, j := a.batch, a.job
	run = run.WithTrial(j.trial)
	run.Logs, run.Replay = a.logs, report.NewRedactor(remediation.Secrets(j.env)).Text(b.replay(j))
	if len(j.scenario.Tags) > 0 {
		run.Family = j.scenario.Tags[0]
	}
	if j.annotate != nil {
		j.annotate(&run)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.going, a.index)
	b.runs[a.index] = append(b.runs[a.index][:a.earlier], run)
	if !b.kept {
		terminal.Verdict(b.stdout, b.style, run, filepath.Join(b.out, a.logs))
	}
	return b.report().Write(b.out)
}
