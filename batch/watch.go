package batch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Watch does a job, and does it again whenever its files change, until ctx ends. The report has the last verdict.
// reload describes the job anew, for a change that may be to more than the remediation. config is the path of relapse.yaml.
func (b *Batch) Watch(ctx context.Context, job Job, config string, reload func() (Job, error)) error {
	if err := b.open([]Job{job}); err != nil {
		return err
	}
	files, err := watchFiles(b.Out)
	if err != nil {
		return err
	}
	defer files.close()
	w := &watch{Batch: b, files: files, config: config}
	if err := files.add(job, config); err != nil {
		return err
	}
	w.prepare(ctx)
	defer w.discard()
	for ctx.Err() == nil {
		changed, err := w.runOnce(ctx)
		if err != nil {
			return err
		}
		w.awaitChange(ctx, changed, reload)
	}
	if len(b.runs[0]) == 0 {
		return ctx.Err()
	}
	return exit.Error{Code: b.Report().ExitCode(), Final: true}
}

// watch is the state of Watch.
type watch struct {
	*Batch
	files  *files
	config string
	// next is the run that is going on, or else the standby. It is nil if there is neither.
	next *pending
	// count numbers the runs, so that the last one's logs are still there while the next one boots.
	count int
}

// pending is a run in the background.
type pending struct {
	logs   string
	turn   chan struct{}
	cancel context.CancelFunc
	// done closes once err is set and the platform is gone.
	done chan struct{}
	err  error
}

// prepare starts a standby.
func (w *watch) prepare(ctx context.Context) {
	w.count++
	w.jobs[0].number = w.count
	a := w.newAttempt(0)
	a.earlier, a.logs = 0, a.job.logs(1)
	ctx, cancel := context.WithCancel(ctx)
	p := &pending{logs: a.logs, turn: make(chan struct{}), cancel: cancel, done: make(chan struct{})}
	w.next = p
	go func() {
		defer close(p.done)
		run, err := a.standBy(ctx, p.turn)
		if err == nil && run.Interrupted {
			err = errNoTurn
		}
		if err != nil {
			p.err = err
			return
		}
		for _, last := range w.Report().Runs {
			w.removeLogs(last.Logs)
		}
		p.err = a.publish(run)
	}()
}

// discard ends the run that is going on, or the standby.
func (w *watch) discard() {
	if w.next == nil {
		return
	}
	w.next.cancel()
	<-w.next.done
	if errors.Is(w.next.err, errNoTurn) {
		w.removeLogs(w.next.logs)
	}
	w.next = nil
}

// removeLogs leaves a folder in which the user has put something of their own.
func (w *watch) removeLogs(logs string) {
	folder := filepath.Join(w.Out, logs)
	if clearLogs(folder) == nil {
		_ = os.Remove(folder)
	}
}

// runOnce gives the standby its turn. It returns the files that the user changed meanwhile, of which a named one ends the run.
func (w *watch) runOnce(ctx context.Context) ([]string, error) {
	running := w.next
	close(running.turn)
	changed, dropped := w.files.during(running.done)
	w.discard()
	if len(dropped) > 0 {
		fmt.Fprintln(w.Stdout, "no longer watched, since each run changes it:", text.Line(text.Some(nearby(dropped))))
	}
	if running.err != nil && !errors.Is(running.err, errNoTurn) {
		return nil, running.err
	}
	if len(changed) == 0 && ctx.Err() == nil {
		fmt.Fprintln(w.Stdout, "report:", text.Line(filepath.Join(w.Out, "report.html")))
		fmt.Fprintln(w.Stdout, "Waiting for a file to change. Ctrl-C ends.")
		// A standby would start an early daemon from the files as they are now, and not as they will be saved.
		if !w.jobs[0].StartEarly {
			w.prepare(ctx)
		}
	}
	return changed, nil
}

// awaitChange returns when there is a change to try and a standby to try it on, or when ctx ends.
func (w *watch) awaitChange(ctx context.Context, changed []string, reload func() (Job, error)) {
	for ; ctx.Err() == nil; changed = nil {
		if len(changed) == 0 {
			changed = w.files.next(ctx)
		}
		if len(changed) == 0 {
			continue
		}
		fmt.Fprintf(w.Stdout, "\nchanged: %s\n", text.Line(text.Some(nearby(changed))))
		if w.next != nil && onlyRemediation(changed, w.jobs[0], w.config) {
			return
		}
		w.discard()
		job, err := reload()
		if err == nil {
			err = w.files.add(job, w.config)
		}
		if err == nil {
			w.jobs[0] = job
			w.prepare(ctx)
			return
		}
		for _, row := range text.Rows("relapse: " + err.Error()) {
			fmt.Fprintln(w.Stderr, row)
		}
	}
}
