package report

import (
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Scene is one part of a demo, or one step of its runbook.
type Scene struct {
	At    time.Time `json:"at"`
	Title string    `json:"title"`
	// Why is what the presenter says about it.
	Why      string   `json:"why,omitempty"`
	Commands []string `json:"commands,omitempty"`
	// Next is the step that the presenter announces at the end of this scene.
	Next string `json:"next,omitempty"`
}

// Drill is what a trainee's run has beyond its verdict. The next run of the report is the runbook's, on the same incident.
type Drill struct {
	// Seconds is how long the trainee's shell was open.
	Seconds     float64 `json:"seconds"`
	HintsUsed   int     `json:"hintsUsed"`
	Hints       int     `json:"hints"`
	SawSolution bool    `json:"sawSolution,omitempty"`
	// Causes are the true ones.
	Causes []format.Finding `json:"causes,omitempty"`
}
