package timeline

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

const (
	sampleInterval = 500 * time.Millisecond
	// readLimit bounds one reading. A round waits only sampleInterval for it, and a later round takes a late answer.
	readLimit = 5 * time.Second
	// mostTries bounds a round on a platform that never holds still.
	mostTries = 3
	mostParts = 60
)

// Gauge reads the series at the same index of the timeline.
type Gauge struct {
	Read func(context.Context) (float64, error)
	// Rate charts how much the value grows in a second.
	Rate bool
}

// Sample follows the platform's parts and the scenario's gauges until ctx ends. It can be called once.
func (r *Recorder) Sample(ctx context.Context, p Platform, gauges []Gauge) {
	s := newSampler(p.probes(r.events.Load), gauges)
	defer s.reading.Wait()
	s.round(ctx, r)
	close(r.sampled)
	for poll.Pause(ctx, sampleInterval) {
		s.round(ctx, r)
	}
}

// AwaitSample returns once Sample has looked at the platform, so that the timeline can begin with the healthy system.
func (r *Recorder) AwaitSample(ctx context.Context) {
	select {
	case <-r.sampled:
	case <-ctx.Done():
	}
}

// source is something to read, with its latest reading.
type source[T any] struct {
	read   func(context.Context) T
	latest T
	// pending is set while a reading is under way, and closes once next holds it.
	pending chan struct{}
	next    T
}

// refresh reads the sources at the same time. One that is slow keeps its last reading, and holds up no later round.
func refresh[T any](ctx context.Context, reading *sync.WaitGroup, sources []*source[T]) {
	var started []chan struct{}
	for _, s := range sources {
		if s.pending != nil {
			continue
		}
		done := make(chan struct{})
		s.pending = done
		started = append(started, done)
		reading.Go(func() {
			defer close(done)
			limited, cancel := context.WithTimeout(ctx, readLimit)
			defer cancel()
			s.next = s.read(limited)
		})
	}
	patience, cancel := context.WithTimeout(ctx, sampleInterval)
	defer cancel()
	for _, done := range started {
		select {
		case <-done:
		case <-patience.Done():
		}
	}
	for _, s := range sources {
		select {
		case <-s.pending:
			s.latest, s.pending = s.next, nil
		default:
		}
	}
}

// value is a gauge's reading, if it gave one.
type value struct {
	series int
	number float64
	known  bool
}

type sampler struct {
	probes        []*source[[]part]
	levels, rates []*source[value]
	reading       sync.WaitGroup
}

func newSampler(probes []probe, gauges []Gauge) *sampler {
	s := &sampler{}
	for _, look := range probes {
		s.probes = append(s.probes, &source[[]part]{read: remembering(look)})
	}
	for i, gauge := range gauges {
		read := func(ctx context.Context) value {
			number, err := gauge.Read(ctx)
			return value{series: i, number: number, known: err == nil}
		}
		if gauge.Rate {
			s.rates = append(s.rates, &source[value]{read: perSecond(read)})
		} else {
			s.levels = append(s.levels, &source[value]{read: read})
		}
	}
	return s
}

func (s *sampler) parts() (all []part) {
	for _, probe := range s.probes {
		all = append(all, probe.latest...)
	}
	return all
}

// round records the parts and the gauges under one time. It reads the gauges between two looks at the parts that agree,
// so that the diagram and the charts describe the same state of the platform.
func (s *sampler) round(ctx context.Context, r *Recorder) {
	for range mostTries {
		before := s.parts()
		refresh(ctx, &s.reading, s.levels)
		refresh(ctx, &s.reading, s.probes)
		if slices.Equal(before, s.parts()) {
			break
		}
	}
	refresh(ctx, &s.reading, s.rates)
	if ctx.Err() != nil {
		return
	}
	r.update(func(timeline *report.Timeline, now float64) {
		setParts(timeline, now, s.parts())
		for _, gauge := range slices.Concat(s.levels, s.rates) {
			if v := gauge.latest; v.known && !math.IsNaN(v.number) && !math.IsInf(v.number, 0) {
				timeline.Series[v.series].Add(now, math.Round(v.number*10)/10)
			}
		}
	})
}

// perSecond turns a counter into its rate.
func perSecond(read func(context.Context) value) func(context.Context) value {
	var last float64
	var lastAt time.Time
	return func(ctx context.Context) value {
		v := read(ctx)
		if !v.known {
			return v
		}
		rate := value{series: v.series, number: max(v.number-last, 0) / time.Since(lastAt).Seconds(), known: !lastAt.IsZero()}
		last, lastAt = v.number, time.Now()
		return rate
	}
}

// remembering keeps a part in the diagram once a probe no longer lists it. The part has then gone, or cannot be seen.
func remembering(look probe) func(context.Context) []part {
	var known []part
	return func(ctx context.Context) []part {
		parts, err := look(ctx)
		listed := map[[2]string]bool{}
		for _, p := range parts {
			listed[[2]string{p.layer, p.name}] = true
		}
		for _, old := range known {
			switch {
			case listed[[2]string{old.layer, old.name}]:
			case err != nil:
				parts = append(parts, old.is(report.Unknown, "cannot be seen"))
			default:
				parts = append(parts, old.is(report.Down, "deleted"))
			}
		}
		known = parts
		return parts
	}
}

func setParts(timeline *report.Timeline, now float64, parts []part) {
	for _, p := range parts {
		i := slices.IndexFunc(timeline.Parts, func(t report.Track) bool { return t.Layer == p.layer && t.Name == p.name })
		// On a crowded platform, half of the room is kept for the parts that break.
		crowded := len(timeline.Parts) >= 2*mostParts || len(timeline.Parts) >= mostParts && p.health == report.Healthy
		if i < 0 && crowded {
			continue
		}
		if i < 0 {
			i = len(timeline.Parts)
			timeline.Parts = append(timeline.Parts, report.Track{Layer: p.layer, Name: p.name, Public: p.public})
		}
		timeline.Parts[i].Set(report.Change{At: now, Health: p.health, Detail: p.detail})
	}
}
