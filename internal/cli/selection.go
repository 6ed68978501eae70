package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/scenarios"
)

// selection is the flags that widen the named scenarios.
type selection struct{ all, variants bool }

// choice is one variant of one scenario.
type choice struct {
	scenario harness.Scenario
	variant  harness.Variant
	// pinned is true if the user named the variant.
	pinned bool
}

// variants are those that verify covers: the one that was named, or all.
func (c choice) variants() []harness.Variant {
	if c.pinned {
		return []harness.Variant{c.variant}
	}
	return c.scenario.Variants
}

func (sel *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&sel.all, "all", false, "run every scenario's default variant")
	cmd.Flags().BoolVar(&sel.variants, "variants", false, "run every variant of what is selected")
}

// each gathers the jobs of every choice.
func (sel selection) each(names []string, plan func(choice) ([]job, error)) (jobs []job, err error) {
	choices, err := sel.resolve(names)
	for _, c := range choices {
		more, err := plan(c)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, more...)
	}
	return jobs, err
}

func (sel selection) resolve(names []string) (choices []choice, err error) {
	switch {
	case sel.all && len(names) > 0:
		return nil, errors.New("give either names or --all, not both")
	case sel.all:
		for _, s := range scenarios.All() {
			names = append(names, s.Name)
		}
	case len(names) == 0:
		return nil, errors.New("name a scenario, or give --all; relapse list shows them")
	}
	for _, name := range names {
		if strings.HasSuffix(name, ".yaml") || strings.HasSuffix(name, ".yml") {
			return nil, fmt.Errorf("%s: this version runs only its built-in scenarios; relapse list shows them", name)
		}
		scenarioName, variantName, _ := strings.Cut(name, "/")
		s, err := scenarios.Find(scenarioName)
		if err != nil {
			return nil, err
		}
		v, err := s.Variant(variantName)
		if err != nil {
			return nil, err
		}
		variants := []harness.Variant{v}
		if sel.variants && variantName == "" {
			variants = s.Variants
		}
		for _, v := range variants {
			choices = append(choices, choice{s, v, variantName != ""})
		}
	}
	return choices, nil
}
