package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
)

// selection is the flags that widen the named scenarios.
type selection struct {
	all, variants bool
	// known is the local catalogue by default.
	known catalogue.Catalogue
}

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
	if sel.known == nil {
		if sel.known, err = localCatalogue(); err != nil {
			return nil, err
		}
	}
	switch {
	case sel.all && len(names) > 0:
		return nil, errors.New("give either names or --all, not both")
	case sel.all:
		for _, s := range sel.known {
			names = append(names, s.Name)
		}
	case len(names) == 0:
		return nil, errors.New("name a scenario or its file, or give --all; relapse list shows them")
	}
	var distinct catalogue.Catalogue
	for _, name := range names {
		more, err := sel.choose(name)
		for _, c := range more {
			if err == nil {
				distinct, err = distinct.With(c.scenario)
			}
		}
		if err != nil {
			return nil, err
		}
		choices = append(choices, more...)
	}
	return choices, nil
}

// one is for a command that takes a single scenario.
func (sel selection) one(name string) (choice, error) {
	choices, err := sel.resolve([]string{name})
	if err != nil || len(choices) > 1 {
		return choice{}, cmp.Or(err, fmt.Errorf("%s has %d scenarios: name one", name, len(choices)))
	}
	return choices[0], nil
}

func (sel selection) choose(name string) (choices []choice, err error) {
	if catalogue.IsPath(name) {
		loaded, err := catalogue.Load(name)
		for _, s := range loaded {
			choices = append(choices, choice{scenario: s, variant: s.Variants[0]})
		}
		return choices, err
	}
	s, v, err := sel.known.Find(name)
	if pinned := strings.Contains(name, "/"); pinned || !sel.variants {
		return []choice{{s, v, pinned}}, err
	}
	for _, v := range s.Variants {
		choices = append(choices, choice{scenario: s, variant: v})
	}
	return choices, err
}
