package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/harness"
)

// selection is the flags that widen the named scenarios.
type selection struct {
	all, variants bool
	tags          []string
	known         catalogue.Catalogue
	// distribution is the one that the site file asks for.
	distribution harness.Distribution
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

func (c choice) under(asked harness.Distribution) choice {
	c.scenario = c.scenario.Under(asked)
	c.variant, _ = c.scenario.Variant(c.variant.Name) // Every distribution has the same variants.
	return c
}

func (sel *selection) addSelectionFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&sel.all, "all", false, "run every scenario's default variant")
	cmd.Flags().BoolVar(&sel.variants, "variants", false, "run every variant of what is selected")
	sel.addTagFlag(cmd)
}

func (sel *selection) addTagFlag(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&sel.tags, "tag", nil, "select every scenario that has this `tag`; can be repeated")
}

// each gathers the jobs of every choice.
func (sel selection) each(names []string, plan func(choice) ([]batch.Job, error)) (jobs []batch.Job, err error) {
	choices, err := sel.resolve(names)
	if err != nil {
		return nil, err
	}
	for _, c := range choices {
		more, err := plan(c)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, more...)
	}
	return jobs, nil
}

// resolve returns what is named, and then what is tagged and was not named. With a tag, --all adds nothing.
func (sel selection) resolve(names []string) (choices []choice, err error) {
	switch {
	case sel.all && len(names) > 0:
		return nil, errors.New("give either names or --all, not both")
	case !sel.all && len(names)+len(sel.tags) == 0:
		return nil, errors.New("name a scenario or its file, or give --all; relapse list shows them")
	}
	for _, name := range names {
		more, err := sel.choose(name)
		if err != nil {
			return nil, err
		}
		choices = append(choices, more...)
	}
	others, err := sel.unnamed()
	if err != nil {
		return nil, err
	}
	for _, s := range others {
		if !slices.ContainsFunc(choices, func(c choice) bool { return c.scenario.Name == s.Name }) {
			choices = append(choices, sel.widen(s)...)
		}
	}
	var distinct catalogue.Catalogue
	for i, c := range choices {
		choices[i] = c.under(sel.distribution)
		distinct, err = distinct.With(c.scenario)
		if err != nil {
			return nil, err
		}
	}
	return choices, nil
}

// unnamed is the scenarios that --tag or --all selects.
func (sel selection) unnamed() (catalogue.Catalogue, error) {
	if sel.all && len(sel.tags) == 0 {
		return sel.known, nil
	}
	return sel.known.Tagged(sel.tags...)
}

// one is for a command that takes a single scenario.
func (sel selection) one(name string) (choice, error) {
	choices, err := sel.resolve([]string{name})
	if err != nil {
		return choice{}, err
	}
	if len(choices) > 1 {
		return choice{}, fmt.Errorf("%s has %d scenarios: name one", name, len(choices))
	}
	return choices[0], nil
}

func (sel selection) choose(name string) (choices []choice, err error) {
	path, variant := catalogue.SplitVariant(name)
	if !catalogue.IsPath(path) {
		s, v, err := sel.known.Find(name)
		if err != nil {
			return nil, err
		}
		if strings.Contains(name, "/") {
			return []choice{{s, v, true}}, nil
		}
		return sel.widen(s), nil
	}
	loaded, err := catalogue.Load(path)
	if err != nil {
		return nil, err
	}
	if variant != "" {
		v, err := loaded[0].Variant(variant)
		return []choice{{loaded[0], v, true}}, err
	}
	for _, s := range loaded {
		choices = append(choices, sel.widen(s)...)
	}
	return choices, nil
}

// widen gives a scenario's default variant, or all of them under --variants.
func (sel selection) widen(s harness.Scenario) (choices []choice) {
	if !sel.variants {
		return []choice{{scenario: s, variant: s.Variants[0]}}
	}
	for _, v := range s.Variants {
		choices = append(choices, choice{scenario: s, variant: v})
	}
	return choices
}

// localCatalogue has the built-in scenarios, and those that a relapse.yaml in this directory leads to.
func localCatalogue() (catalogue.Catalogue, error) {
	file, err := config.Load(catalogue.ConfigFile, false)
	return file.Catalogue, err
}

func completeScenario(_ *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	known, err := localCatalogue()
	if err != nil || strings.HasPrefix(typed, ".") || filepath.IsAbs(typed) {
		return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
	}
	for _, s := range known {
		names = append(names, s.Name+"\t"+s.Summary)
		for _, v := range s.Variants {
			if strings.HasPrefix(typed, s.Name+"/") {
				names = append(names, s.Name+"/"+v.Name+"\t"+v.Summary)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
