package alerts

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"
)

const (
	retention     = 10 * time.Minute
	maxSeries     = 300_000
	maxSelections = 2000
)

var stale = math.Float64frombits(value.StaleNaN)

// store holds samples in memory. Every live series has a sample in every round, and few of them change, so it keeps
// the times of the rounds once and only the changes of each series.
type store struct {
	mu sync.RWMutex
	// rounds are in milliseconds. This slice and each series' changes are only appended to, so a query can keep them unlocked.
	rounds []int64
	byName map[string][]*series
	byHash map[uint64]*series
	all    []*series
	// selections save matching the same thousands of series in every round.
	selections map[string]*selection
	// full is set once a series has been dropped for want of room.
	full bool
}

type series struct {
	labels  labels.Labels
	changes []promql.FPoint
	// written is the round that last gave it a value.
	written int64
}

// selection is what a selector matched among the series that it has tried. Series are only ever added.
type selection struct {
	series []*series
	tried  int
}

func newStore() *store {
	return &store{byName: map[string][]*series{}, byHash: map[uint64]*series{}, selections: map[string]*selection{}}
}

// update runs write with the store locked. The other writing methods are called only from there.
func (s *store) update(write func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	write()
}

func (s *store) beginRound(at time.Time) {
	s.rounds = append(s.rounds, at.UnixMilli())
	if at.Sub(time.UnixMilli(s.rounds[0])) > retention+time.Minute {
		s.forgetBefore(at.Add(-retention).UnixMilli())
	}
}

func (s *store) forgetBefore(cutoff int64) {
	first, _ := slices.BinarySearch(s.rounds, cutoff)
	s.rounds = s.rounds[first:]
	for _, one := range s.all {
		one.changes = slices.Clone(one.changes[max(changeAt(one.changes, cutoff), 0):])
	}
}

func (s *store) now() int64 { return s.rounds[len(s.rounds)-1] }

// series returns nil if the store is full.
func (s *store) series(set labels.Labels) *series {
	hash := set.Hash()
	if s.byHash[hash] != nil {
		return s.byHash[hash]
	}
	if len(s.byHash) >= maxSeries {
		s.full = true
		return nil
	}
	created := &series{labels: set}
	name := set.Get(model.MetricNameLabel)
	s.byHash[hash] = created
	s.all = append(s.all, created)
	s.byName[name] = append(s.byName[name], created)
	return created
}

func (s *store) set(one *series, v float64) {
	one.written = s.now()
	last := len(one.changes) - 1
	if last < 0 || math.Float64bits(one.changes[last].F) != math.Float64bits(v) {
		one.changes = append(one.changes, promql.FPoint{T: s.now(), F: v})
	}
}

// drop ends series even if this round has written them.
func (s *store) drop(lists ...[]*series) {
	for _, list := range lists {
		for _, one := range list {
			s.set(one, stale)
		}
	}
}

// expire ends those of the series that this round has not written.
func (s *store) expire(earlier []*series) {
	for _, one := range earlier {
		if one.written != s.now() {
			s.set(one, stale)
		}
	}
}

// replace writes the samples of one source, such as a rule, and ends those of its earlier series that are not among them.
func (s *store) replace(earlier []*series, samples promql.Vector) (live []*series) {
	for _, sample := range samples {
		one := s.series(sample.Metric)
		if one != nil {
			s.set(one, sample.F)
			live = append(live, one)
		}
	}
	s.expire(earlier)
	return live
}

// changeAt is the index of the last change at or before a time, or -1.
func changeAt(changes []promql.FPoint, t int64) int {
	return sort.Search(len(changes), func(i int) bool { return changes[i].T > t }) - 1
}

func (s *store) names() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.byName))
}

func (s *store) has(name string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.byName[name]) > 0
}

// each visits every series, live or not, that the matchers select.
func (s *store) each(matchers []*labels.Matcher, visit func(*series)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := fmt.Sprint(matchers)
	if s.selections[key] == nil {
		if len(s.selections) >= maxSelections {
			clear(s.selections)
		}
		s.selections[key] = &selection{}
	}
	selected := s.selections[key]
	candidates := s.all
	name := metricName(matchers)
	if name != "" {
		candidates = s.byName[name]
	}
	for _, one := range candidates[selected.tried:] {
		if labels.Selector(matchers).Matches(one.labels) {
			selected.series = append(selected.series, one)
		}
	}
	selected.tried = len(candidates)
	for _, one := range selected.series {
		visit(one)
	}
}

// labelValues lists the values that a label has, or has had, among the selected series.
func (s *store) labelValues(label string, matchers ...*labels.Matcher) []string {
	found := map[string]bool{}
	s.each(matchers, func(one *series) { found[one.labels.Get(label)] = true })
	delete(found, "")
	return slices.Sorted(maps.Keys(found))
}

// metricName is empty if the selector names no single metric.
func metricName(matchers []*labels.Matcher) string {
	for _, matcher := range matchers {
		if matcher.Name == model.MetricNameLabel && matcher.Type == labels.MatchEqual {
			return matcher.Value
		}
	}
	return ""
}

// Querier makes the store a storage.Queryable.
func (s *store) Querier(from, to int64) (storage.Querier, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	first, _ := slices.BinarySearch(s.rounds, from)
	end, _ := slices.BinarySearch(s.rounds, to+1)
	return querier{LabelQuerier: storage.NoopQuerier(), store: s, rounds: s.rounds[first:max(first, end)]}, nil
}

type querier struct {
	// The engine never asks for labels.
	storage.LabelQuerier
	store  *store
	rounds []int64
}

// Select leaves the samples unexpanded until the engine reads them, which is when it counts them against its limit.
func (q querier) Select(_ context.Context, sorted bool, _ *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	set := &seriesSet{index: -1}
	q.store.each(matchers, func(one *series) {
		changes := one.changes
		set.all = append(set.all, &storage.SeriesEntry{Lset: one.labels, SampleIteratorFn: func(reuse chunkenc.Iterator) chunkenc.Iterator {
			return promql.NewStorageSeries(promql.Series{Floats: expand(changes, q.rounds)}).Iterator(reuse)
		}})
	})
	if sorted {
		slices.SortFunc(set.all, func(a, b storage.Series) int { return labels.Compare(a.Labels(), b.Labels()) })
	}
	return set
}

func expand(changes []promql.FPoint, rounds []int64) []promql.FPoint {
	samples := make([]promql.FPoint, 0, len(rounds))
	for _, t := range rounds {
		i := changeAt(changes, t)
		if i >= 0 {
			samples = append(samples, promql.FPoint{T: t, F: changes[i].F})
		}
	}
	return samples
}

type seriesSet struct {
	all   []storage.Series
	index int
}

func (s *seriesSet) Next() bool {
	s.index++
	return s.index < len(s.all)
}

func (s *seriesSet) At() storage.Series              { return s.all[s.index] }
func (*seriesSet) Err() error                        { return nil }
func (*seriesSet) Warnings() annotations.Annotations { return nil }
