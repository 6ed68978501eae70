package scenarios

import (
	"io/fs"
	"testing"
)

func TestEveryScenarioCanBeTaught(t *testing.T) {
	for _, s := range All() {
		if _, err := fs.Stat(s.Scripts, s.Tempting); err != nil || len(s.Look) == 0 {
			t.Errorf("%s needs a tempting fix and a way to look: %v", s.Name, err)
		}
		for _, v := range s.Variants {
			for _, invariant := range v.Build(0).Invariants {
				if invariant.Why == "" {
					t.Errorf("%s/%s does not say why %s", s.Name, v.Name, invariant.Name)
				}
			}
		}
	}
}
