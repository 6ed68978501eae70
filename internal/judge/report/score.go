package report

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Score lists findings, each as "CAUSE SUBJECT", by how they compare with the truth.
type Score struct {
	Right  []string `json:"right,omitempty"`
	Missed []string `json:"missed,omitempty"`
	False  []string `json:"false,omitempty"`
}

// ScoreFindings compares causes and subjects. A repeated finding counts once.
func ScoreFindings(truth, findings []format.Finding) Score {
	key := func(f format.Finding) string { return string(f.Cause) + " " + f.Subject }
	wanted, found := sets.New(each(truth, key)...), sets.New(each(findings, key)...)
	return Score{
		Right:  slices.Sorted(maps.Keys(wanted.Intersection(found))),
		Missed: slices.Sorted(maps.Keys(wanted.Difference(found))),
		False:  slices.Sorted(maps.Keys(found.Difference(wanted))),
	}
}
