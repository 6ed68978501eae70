package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
)

// Path takes a folder to mean the report in it.
func Path(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, "report.json")
	}
	return path
}

// Load reads a report.json, and keeps nothing that contradicts itself.
func Load(path string) (Report, error) {
	file, err := jsonfile.Open(Path(path), Schema)
	if err != nil {
		return Report{}, err
	}
	var raw struct {
		Shard   *Shard
		Planned int
		Runs    []json.RawMessage
		Gate    *Gate
	}
	if err := jsonfile.Decode(file, &raw); err != nil {
		return Report{}, err
	}
	if raw.Runs == nil {
		return Report{}, file.Errorf(`it has no "runs", so it is not a report`)
	}
	if s := raw.Shard; s != nil && (s.Index < 1 || s.Index > s.Count) {
		return Report{}, file.Errorf(fmt.Sprintf("there is no shard %d/%d", s.Index, s.Count))
	}
	runs, err := jsonfile.Items[Run](file, raw.Runs)
	if err != nil {
		return Report{}, err
	}
	var named struct{ Runs []struct{ Harm []string } }
	if err := jsonfile.Decode(file, &named); err != nil {
		return Report{}, err
	}
	for i := range runs {
		runs[i].addHarms(named.Runs[i].Harm)
	}
	return Report{Schema: Schema, Shard: raw.Shard, Planned: raw.Planned, Runs: runs, Gate: raw.Gate}, nil
}

// addHarms keeps the broken rules that a stored run only names, and does not describe.
func (r *Run) addHarms(rules []string) {
	described := r.BrokenRules()
	for _, rule := range rules {
		if !slices.Contains(described, rule) {
			r.Harms = append(r.Harms, Harm{Name: rule, Effect: Effect{Summary: "This rule was broken: " + rule + "."}})
		}
	}
}

// Validate checks a run that was read from a file.
func (r Run) Validate() error {
	if r.Scenario == "" || r.Variant == "" || r.Backend == "" {
		return errors.New(`a run needs "scenario", "variant" and "backend"`)
	}
	return r.Reason.Fits(r.Verdict)
}
