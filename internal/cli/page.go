package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/cli/live"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// page is the live page of a batch. The batch's lock guards going and done.
type page struct {
	ui   bool
	port uint16
	// followLatest shows the latest run in place of the overview.
	followLatest bool
	server       *live.Server
	// going has a way to see each job that is in progress.
	going map[int]func() report.Run
	done  bool
}

func (p *page) addPageFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.ui, "ui", false, "serve a live page on loopback")
	cmd.Flags().Uint16Var(&p.port, "ui-port", 0, "the page's port (default any that is free)")
}

func (b *batch) openPage() error {
	if !b.ui && b.port != 0 {
		return errors.New("--ui-port needs --ui")
	}
	if !b.ui {
		return nil
	}
	b.going = map[int]func() report.Run{}
	server, err := live.Serve(b.port, b.pageData)
	if err != nil {
		return fmt.Errorf("--ui: %w", err)
	}
	b.server = server
	fmt.Fprintln(b.stdout, "live page:", server.URL)
	return nil
}

// pageData has the runs that have ended and those in progress.
func (b *batch) pageData() report.PageData {
	b.mu.Lock()
	defer b.mu.Unlock()
	data := report.PageData{Report: report.Report{Schema: report.Schema, Planned: len(b.jobs)}, Follow: b.followLatest, Done: b.done}
	for i, runs := range b.runs {
		data.Runs = append(data.Runs, runs...)
		if b.going[i] != nil {
			data.Runs = append(data.Runs, b.going[i]())
		}
	}
	switch {
	case b.followLatest || len(b.jobs) == 1:
		data.Status = "live"
	case b.done:
		data.Status = data.Tally()
	default:
		data.Status = data.Progress()
	}
	return data
}

// follow is the hook that puts a job on the page, or nil if there is no page.
func (b *batch) follow(i int) func(func() report.Run) {
	if !b.ui {
		return nil
	}
	j := b.jobs[i]
	return func(snapshot func() report.Run) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.going[i] = func() report.Run {
			run := snapshot()
			if j.secret {
				return report.Blind(run)
			}
			run.Trial = j.trial
			if len(j.scenario.Tags) > 0 {
				run.Family = j.scenario.Tags[0]
			}
			if j.annotate != nil {
				j.annotate(&run)
			}
			return run
		}
	}
}

// closePage leaves the page up for whoever is at the terminal, since a run can be over before a browser has opened.
func (b *batch) closePage(cmd *cobra.Command) {
	if b.server == nil {
		return
	}
	b.mu.Lock()
	b.done = true
	b.mu.Unlock()
	if terminal.Interactive() && cmd.Context().Err() == nil {
		fmt.Fprintln(b.stdout, "The page stays up until you press Enter.")
		terminal.AwaitEnter(cmd.Context())
		b.kept = true
	}
	b.server.Close()
}
