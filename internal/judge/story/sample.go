package story

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

const sampleInterval = 500 * time.Millisecond

// Gauge reads the series at the same index of the story.
type Gauge struct {
	Read func(context.Context) (float64, error)
	// Rate charts how much the value grows in a second.
	Rate bool
}

// Sample follows the platform's parts and the scenario's gauges, each at its own pace, until ctx ends.
func (r *Recorder) Sample(ctx context.Context, p Platform, gauges []Gauge) {
	var all sync.WaitGroup
	for _, probe := range p.probes() {
		all.Go(func() {
			repeat(ctx, func(limited context.Context) {
				parts := probe(limited)
				if ctx.Err() == nil {
					r.setParts(parts)
				}
			})
		})
	}
	for i, gauge := range gauges {
		all.Go(func() { r.followGauge(ctx, i, gauge) })
	}
	all.Wait()
}

func repeat(ctx context.Context, read func(context.Context)) {
	for {
		limited, cancel := context.WithTimeout(ctx, 5*time.Second)
		read(limited)
		cancel()
		if !poll.Pause(ctx, sampleInterval) {
			return
		}
	}
}

func (r *Recorder) followGauge(ctx context.Context, index int, gauge Gauge) {
	var last float64
	var lastAt time.Time
	repeat(ctx, func(ctx context.Context) {
		value, err := gauge.Read(ctx)
		if err != nil {
			return
		}
		if gauge.Rate {
			first := lastAt.IsZero()
			rate := max(value-last, 0) / time.Since(lastAt).Seconds()
			last, lastAt = value, time.Now()
			if first {
				return
			}
			value = rate
		}
		r.update(func(s *report.Story, now float64) { s.Series[index].Add(now, math.Round(value*10)/10) })
	})
}

func (r *Recorder) setParts(parts []part) {
	const maxParts = 60
	r.update(func(s *report.Story, now float64) {
		for _, p := range parts {
			i := slices.IndexFunc(s.Parts, func(t report.Track) bool { return t.Layer == p.layer && t.Name == p.name })
			if i < 0 && len(s.Parts) < maxParts {
				i = len(s.Parts)
				s.Parts = append(s.Parts, report.Track{Layer: p.layer, Name: p.name, Public: p.public})
			}
			if i >= 0 {
				s.Parts[i].Set(report.Change{At: now, Health: p.health, Detail: p.detail})
			}
		}
	})
}
