package batch

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/batch/live"
	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// Page is the live page of a batch.
type Page struct {
	Show bool
	// Port is any that is free by default.
	Port uint16
	// FollowLatest shows the latest run in place of the overview.
	FollowLatest bool
}

// progress is a way to see a run that is going on. The page leaves it out until its screen is open.
type progress struct {
	screen   *screen
	snapshot func() report.Run
}

// pageData has the runs that have ended and those in progress.
func (b *Batch) pageData() report.PageData {
	b.mu.Lock()
	defer b.mu.Unlock()
	data := report.PageData{Report: report.Report{Schema: report.Schema, Planned: len(b.jobs)}, Follow: b.Page.FollowLatest, Done: b.done}
	for i, runs := range b.runs {
		data.Runs = append(data.Runs, runs...)
		if going, has := b.going[i]; has && going.screen.isOpen() {
			data.Runs = append(data.Runs, going.snapshot())
		}
	}
	switch {
	case b.Page.FollowLatest || len(b.jobs) == 1:
		data.Status = "live"
	case b.done:
		data.Status = data.Tally()
	default:
		data.Status = data.Progress()
	}
	return data
}

// follow puts the attempt on the page.
func (a attempt) follow(snapshot func() report.Run) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.going[a.index] = progress{screen: a.screen, snapshot: func() report.Run {
		if a.job.Secret {
			return report.Blind(snapshot())
		}
		return a.job.annotated(snapshot())
	}}
}

// closePage leaves the page up for whoever is at the terminal, since a run can be over before a browser has opened.
func (b *Batch) closePage(ctx context.Context, server *live.Server) {
	b.mu.Lock()
	b.done = true
	b.mu.Unlock()
	if terminal.Interactive() && ctx.Err() == nil {
		fmt.Fprintln(b.Stdout, "The page stays up until you press Enter.")
		terminal.AwaitEnter(ctx)
		b.held = true
	}
	server.Close()
}
