package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Shard says which part of a larger selection a report covers.
type Shard struct {
	// Index counts from 1.
	Index int `json:"index"`
	Count int `json:"count"`
	// Plan is a digest of the whole selection, the same in each of its shards.
	Plan string `json:"plan"`
}

// Merge joins all the shards of one selection. names says where each came from.
func Merge(names []string, shards []Report) (whole Report, err error) {
	from := map[int]string{}
	for i, r := range shards {
		s, first := r.Shard, shards[0].Shard
		switch {
		case s == nil:
			return Report{}, fmt.Errorf("%s is not a shard: it was run without --shard", names[i])
		case s.Count != first.Count || s.Plan != first.Plan:
			return Report{}, fmt.Errorf("%s and %s are shards of different runs: "+
				"their selection, remediation, commit or shard count differs",
				names[0], names[i])
		case from[s.Index] != "":
			return Report{}, fmt.Errorf("duplicate shard %d/%d: %s and %s", s.Index, s.Count, from[s.Index], names[i])
		case len(r.Final()) < r.Planned:
			return Report{}, fmt.Errorf("%s is incomplete: shard %d/%d has %d of its %d runs",
				names[i], s.Index, s.Count, len(r.Final()), r.Planned)
		}
		from[s.Index] = names[i]
		whole.Runs = append(whole.Runs, r.Runs...)
	}
	for index, count := 1, shards[0].Shard.Count; index <= count; index++ {
		if from[index] == "" {
			return Report{}, fmt.Errorf("missing shard %d/%d: only %d were given", index, count, len(shards))
		}
	}
	// Log folders are numbered across the whole selection, so this is the order of an unsharded run.
	slices.SortStableFunc(whole.Runs, func(a, b Run) int {
		// A number may have more than three digits.
		return cmp.Or(cmp.Compare(strings.Index(a.Logs, "-"), strings.Index(b.Logs, "-")), strings.Compare(a.Logs, b.Logs))
	})
	return whole, nil
}
