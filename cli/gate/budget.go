package gate

import (
	"errors"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Names are what relapse.yaml can call a case, the most specific last.
func (k Key) Names() []string { return []string{k.Scenario, k.Scenario + "/" + k.Variant} }

// Budgets limit the time from the remediation's start to stable recovery.
type Budgets struct {
	// Recovery holds for every case that has no budget of its own.
	Recovery  strictyaml.Duration `json:"recovery,omitzero" empty:"refuse"`
	Scenarios []Budget            `json:"scenarios,omitempty"`
}

// Budget is that of one scenario, or of one variant.
type Budget struct {
	Name     strictyaml.Placed   `json:"name"`
	Recovery strictyaml.Duration `json:"recovery"`
}

// Validate is called by the decoder.
func (b Budget) Validate() error {
	if b.Name.Text == "" || b.Recovery == 0 {
		return errors.New("a budget needs name and recovery")
	}
	return nil
}

// For is the most specific budget of a case, or 0 if it has none.
func (b Budgets) For(key Key) time.Duration {
	budget := b.Recovery
	for _, name := range key.Names() {
		for _, own := range b.Scenarios {
			if own.Name.Text == name {
				budget = own.Recovery
			}
		}
	}
	return time.Duration(budget)
}
