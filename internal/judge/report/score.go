package report

import (
	"slices"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Score lists findings, each as "CAUSE SUBJECT", by how they compare with the truth.
type Score struct {
	Right  []string `json:"right,omitempty"`
	Missed []string `json:"missed,omitempty"`
	False  []string `json:"false,omitempty"`
}

// ScoreFindings compares causes and subjects. A repeated finding counts once.
func ScoreFindings(truth, findings []format.Finding) (score Score) {
	wanted, found := findingKeys(truth), findingKeys(findings)
	for _, key := range wanted {
		if slices.Contains(found, key) {
			score.Right = append(score.Right, key)
		} else {
			score.Missed = append(score.Missed, key)
		}
	}
	for _, key := range found {
		if !slices.Contains(wanted, key) {
			score.False = append(score.False, key)
		}
	}
	return score
}

func findingKeys(findings []format.Finding) (keys []string) {
	for _, f := range findings {
		keys = append(keys, string(f.Cause)+" "+f.Subject)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
