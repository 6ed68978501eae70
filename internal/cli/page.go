package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/cli/live"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// page is the live page of a batch.
type page struct {
	ui   bool
	port uint16
	stop func()
	// going has a way to see each job that is in progress.
	going map[int]func() report.Run
}

func (p *page) addPageFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.ui, "ui", false, "serve a live page on loopback")
	cmd.Flags().Uint16Var(&p.port, "ui-port", 0, "the page's port (default any that is free)")
}

func (b *batch) openPage() error {
	if !b.ui && b.port != 0 {
		return errors.New("--ui-port needs --ui")
	} else if !b.ui {
		return nil
	}
	b.going = map[int]func() report.Run{}
	url, stop, err := live.Serve(strconv.Itoa(int(b.port)), func() (all report.Report) {
		b.mu.Lock()
		defer b.mu.Unlock()
		for i, runs := range b.runs {
			if all.Runs = append(all.Runs, runs...); b.going[i] != nil {
				all.Runs = append(all.Runs, b.going[i]())
			}
		}
		all.Runs = slices.Clip(all.Runs)
		return all
	})
	if err != nil {
		return fmt.Errorf("--ui: %w", err)
	}
	b.stop = stop
	fmt.Fprintln(b.stdout, "live page:", url)
	return nil
}

// follow is the hook that puts a job on the page, or nil if there is none.
func (b *batch) follow(i int) func(func() report.Run) {
	if !b.ui {
		return nil
	}
	return func(snapshot func() report.Run) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.going[i] = func() report.Run {
			run := snapshot()
			if run.Trial = b.jobs[i].trial; b.jobs[i].secret {
				return report.Blind(run)
			}
			return run
		}
	}
}

// closePage leaves the page up for whoever is at the terminal, since a run can be over before a browser has opened.
func (b *batch) closePage(cmd *cobra.Command) {
	if b.stop == nil {
		return
	}
	if terminal.Interactive() && cmd.Context().Err() == nil {
		fmt.Fprintln(b.stdout, "The page stays up until you press Enter.")
		terminal.AwaitEnter(cmd.Context())
		b.kept = true
	}
	b.stop()
}
