package harness

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// This file tells a scenario's author what a run is waiting for.

// awaited names what the phases wait for that are the scenario's own, where no step says more.
var awaited = map[string]string{"steady": "the healthy system", "inject": "the fault", "reproduce": "the incident's error"}

const (
	// A wait is shown once it has lasted for longWait. What has changed since is shown at ever longer intervals.
	longWait, longestSilence = 3 * time.Second, 30 * time.Second
	mostWaitsShown           = 3
)

// followWaits shows a phase's long waits until end is called. If ctx was cancelled, end says what the phase was then waiting for.
func (r *run) followWaits(ctx context.Context, phase string) (_ context.Context, end func() string) {
	what, followed := awaited[phase]
	if !followed {
		return ctx, func() string { return "" }
	}
	waits := &poll.Waits{}
	ctx, endPhase := poll.Begin(waits.Follow(ctx), what)
	showing, stop := context.WithCancel(ctx)
	var shower sync.WaitGroup
	shower.Go(func() {
		var shown []string
		for pause := longWait; poll.Pause(showing, pause); {
			now := waits.Longer(longWait)
			now = now[:min(len(now), mostWaitsShown)]
			for _, sentence := range now {
				if sentence != what && !slices.Contains(shown, sentence) {
					r.evidence.emit(report.Event{Waiting: sentence})
					pause = min(2*pause, longestSilence)
				}
			}
			shown = now
		}
	})
	return ctx, func() string {
		stop()
		shower.Wait()
		endPhase()
		if ctx.Err() == nil {
			return ""
		}
		cut := waits.Longer(0)
		return text.Clip(strings.Join(cut[:min(len(cut), mostWaitsShown)], "; and for "), 1000)
	}
}
