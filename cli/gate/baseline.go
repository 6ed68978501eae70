// Package gate decides whether a remediation has got worse.
package gate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
)

// Schema is the version of the baseline file.
const Schema = 2

// Baseline is the outcome of each case. It holds no time and no date, so it changes only when an outcome does.
type Baseline struct {
	Schema int    `json:"schema"`
	Cases  []Case `json:"cases"`
}

// Key is what makes two runs comparable.
type Key struct {
	Scenario string `json:"scenario"`
	Variant  string `json:"variant"`
	Backend  string `json:"backend"`
	Seed     int64  `json:"seed"`
}

func (k Key) String() string {
	return fmt.Sprintf("%s/%s on %s, seed %d", k.Scenario, k.Variant, k.Backend, k.Seed)
}

func (k Key) compare(o Key) int {
	return cmp.Or(
		cmp.Compare(k.Scenario, o.Scenario), cmp.Compare(k.Variant, o.Variant),
		cmp.Compare(k.Backend, o.Backend), cmp.Compare(k.Seed, o.Seed),
	)
}

// KeyOf is a run's case.
func KeyOf(run report.Run) Key { return Key{run.Scenario, run.Variant, run.Backend, run.Seed} }

// Case is the worst outcome among the runs of one key.
type Case struct {
	Key
	Verdict report.Verdict `json:"verdict"`
	Reason  report.Reason  `json:"reason"`
	// Harms is the harm that any of the runs did.
	Harms []Harm `json:"harms,omitempty"`
	// Rules is all that version 1 recorded of harm. It is kept until the case is updated, and is not compared.
	Rules []string `json:"harm,omitempty"`
}

// Validate checks a case that was read from a file.
func (c Case) Validate() error {
	if c.Scenario == "" || c.Variant == "" || c.Backend == "" {
		return errors.New(`a case needs "scenario", "variant" and "backend"`)
	}
	return c.Reason.Fits(c.Verdict)
}

// observed is a case with the runs behind it.
type observed struct {
	Case
	worst report.Run
	// fastest is the shortest time to recovery. Noise only ever adds time, so it is the best estimate of the true one.
	fastest *float64
	// alerting is a run whose alerts were wrong, even if another run was worse.
	alerting *report.Run
}

func gravity(r report.Run) int { return slices.Index(report.Reasons, r.Reason) }

// observe groups runs by their case, in the order of each case's first run.
func observe(runs []report.Run) (cases []observed) {
	index := map[Key]int{}
	for _, run := range runs {
		key := KeyOf(run)
		if _, known := index[key]; !known {
			index[key] = len(cases)
			cases = append(cases, observed{Case: Case{Key: key}, worst: run})
		}
		cases[index[key]].add(run)
	}
	return cases
}

func (o *observed) add(run report.Run) {
	if gravity(run) < gravity(o.worst) {
		o.worst = run
	}
	o.Verdict, o.Reason = o.worst.Verdict, o.worst.Reason
	o.Harms = union(o.Harms, harmsOf(run))
	if aboutAlerts(run.Reason) {
		o.alerting = &run
	}
	recovery := run.Timing.Recovery
	if recovery != nil && (o.fastest == nil || *recovery < *o.fastest) {
		o.fastest = recovery
	}
}

func aboutAlerts(reason report.Reason) bool {
	return reason == report.NotAlerted || reason == report.FalseAlert
}

// Count is the number of cases with a verdict.
func (b Baseline) Count(verdict report.Verdict) (n int) {
	for _, c := range b.Cases {
		if c.Verdict == verdict {
			n++
		}
	}
	return n
}

// Only returns the baseline with just the cases that keep accepts.
func (b Baseline) Only(keep func(Key) bool) Baseline {
	kept := Baseline{Schema: Schema}
	for _, c := range b.Cases {
		if keep(c.Key) {
			kept.Cases = append(kept.Cases, c)
		}
	}
	return kept
}

// Find looks a case up.
func (b Baseline) Find(key Key) (Case, bool) {
	if i := slices.IndexFunc(b.Cases, func(c Case) bool { return c.Key == key }); i >= 0 {
		return b.Cases[i], true
	}
	return Case{}, false
}

// Has reports whether the baseline has a case.
func (b Baseline) Has(key Key) bool {
	_, found := b.Find(key)
	return found
}

// Of is the outcome of each case of a report.
func Of(r report.Report) Baseline {
	var cases []Case
	for _, o := range observe(r.Final()) {
		cases = append(cases, o.Case)
	}
	return Baseline{Schema, cases}
}

// With returns the baseline with these outcomes in place of its own. An inconclusive case replaces nothing.
func (b Baseline) With(outcomes []Case) Baseline {
	cases := slices.Clone(b.Cases)
	for _, outcome := range outcomes {
		if outcome.Verdict != report.Inconclusive {
			cases = append(slices.DeleteFunc(cases, func(c Case) bool { return c.Key == outcome.Key }), outcome)
		}
	}
	slices.SortFunc(cases, func(a, b Case) int { return a.compare(b.Key) })
	return Baseline{Schema, cases}
}

// Load reads a baseline, or makes one of a report.
func Load(path string) (Baseline, error) {
	file, err := jsonfile.Open(report.Path(path), Schema)
	if err != nil {
		return Baseline{}, err
	}
	var raw struct {
		Schema      int
		Cases, Runs []json.RawMessage
	}
	if err := jsonfile.Decode(file, &raw); err != nil {
		return Baseline{}, err
	}
	switch {
	case len(raw.Runs) > 0:
		r, err := report.Load(path)
		if err != nil {
			return Baseline{}, err
		}
		return Of(r), nil
	case len(raw.Cases) == 0:
		return Baseline{}, file.Errorf(`it has no "cases" and no "runs", so nothing could be compared with it`)
	}
	cases, err := jsonfile.Items[Case](file, raw.Cases)
	if err != nil {
		return Baseline{}, err
	}
	seen := map[Key]bool{}
	for _, c := range cases {
		if seen[c.Key] {
			return Baseline{}, file.Errorf(c.String() + " is there twice")
		}
		seen[c.Key] = true
	}
	return Baseline{raw.Schema, cases}, nil
}
