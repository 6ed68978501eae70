package alerts

import (
	"cmp"
	"slices"
	"time"
)

const (
	// margin keeps a window clear of a "for". A range loses one round at its start, and the "for" is checked once a round.
	margin = 3 * interval
	// longestOrdered is how far a timer may be lengthened to keep its place in the order.
	longestOrdered = 20 * time.Second
)

// timer is a range, an offset or a "for" in one rule.
type timer struct {
	rule   *Rule
	length time.Duration
}

func (t timer) short() time.Duration { return clock{pace: 1}.of(t.rule).shorten(t.length) }

// timers follow one another, as the range of a subquery and a range inside it do.
type timers []timer

func (ts timers) with(rule *Rule, length time.Duration) timers {
	if length <= 0 {
		return ts
	}
	return append(slices.Clip(ts), timer{rule, length})
}

func (ts timers) production() (sum time.Duration) {
	for _, t := range ts {
		sum += t.length
	}
	return sum
}

func (ts timers) short() (sum time.Duration) {
	for _, t := range ts {
		sum += t.short()
	}
	return sum
}

func (ts timers) longest() timer {
	return slices.MaxFunc(ts, func(a, b timer) int { return cmp.Compare(a.length, b.length) })
}

// keepOrder lengthens an alert's shortened timers until they compare as they do in production. It changes nothing if they
// would grow too long, or beyond their length in production.
func (r *Rule) keepOrder() {
	added := map[timer]time.Duration{}
	for t, by := r.tooShort(); by > 0; t, by = r.tooShort() {
		if t.short()+by > min(longestOrdered, t.length) {
			for t, by := range added {
				t.rule.lengthened[t.length] -= by
			}
			return
		}
		t.rule.lengthened[t.length] += by
		added[t] += by
	}
}

// tooShort finds a timer that is out of order, and by how much. One event holds a condition from one edge of a window to
// another, so what decides whether it fires is how the distance between two edges compares with the "for".
func (r *Rule) tooShort() (timer, time.Duration) {
	edges := []timers{nil}
	for _, in := range r.inputs {
		for _, edge := range []timers{in.offsets, in.lookback()} {
			if !slices.ContainsFunc(edges, func(known timers) bool { return slices.Equal(known, edge) }) {
				edges = append(edges, edge)
			}
		}
	}
	hold := timer{r, r.holdFor()}
	for _, far := range edges {
		for _, near := range edges {
			gap, short := far.production()-near.production(), far.short()-near.short()
			switch {
			case gap > hold.length+productionInterval && short < hold.short()+margin:
				return far.longest(), hold.short() + margin - short
			case gap > productionInterval && short < interval:
				return far.longest(), interval - short
			case gap == 0 && short < 0:
				return far.longest(), -short
			case gap > 0 && gap <= hold.length && short > hold.short():
				return hold, short - hold.short()
			}
		}
	}
	return timer{}, 0
}
