package scenariofile

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Schema is the newest version of the format.
const Schema = 1

// Load reads a file and checks all that can be checked without a platform.
func Load(path string) (harness.Scenario, error) {
	s, _, err := Lint(path)
	return s, err
}

// Lint is Load, and also returns what is allowed and may not do what the author expects.
func Lint(path string) (s harness.Scenario, warnings []string, err error) {
	data, err := text.ReadFile(path, strictyaml.MaxBytes)
	if err != nil {
		return harness.Scenario{}, nil, err
	}
	s, warnings, err = Parse(path, data)
	s.File = path
	return s, warnings, err
}

// Parse is Lint for a file that has been read.
func Parse(path string, data []byte) (s harness.Scenario, warnings []string, err error) {
	src, err := open(path, data)
	if err != nil {
		return harness.Scenario{}, nil, err
	}
	warnings, err = src.check()
	if err != nil {
		return harness.Scenario{}, nil, err
	}
	return src.scenario(), warnings, nil
}

// Index only decodes a file, and compiles it when it is used. It is for the built-in files, which a test gives to Parse.
func Index(path string, data []byte) (harness.Scenario, error) {
	src, err := open(path, data)
	if err != nil {
		return harness.Scenario{}, err
	}
	return src.scenario(), nil
}

// check compiles every variant, with the published names and with others.
func (src *source) check() (warnings []string, err error) {
	f := src.published
	if f.Name == "" || f.Summary == "" {
		return nil, f.Errorf("a scenario needs name and summary")
	}
	src.loading = true
	defer func() { src.loading = false }()
	names := f.variantNames()
	for i, v := range f.variants() {
		c := src.compiler(f, unchanged)
		c.Require(v.Place, v.Name != "" && v.Summary != "", "a variant needs name and summary")
		c.Require(v.Place, slices.Index(names, string(v.Name)) == i, "another variant has this name")
		c.incident(v)
		if c.Err != nil {
			return nil, c.Err
		}
		for _, warning := range c.Warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	c := src.compiler(f, unchanged)
	c.checkRunbook()
	c.checkFixes("wrong", report.Fail, f.Wrong)
	c.checkFixes("right", report.Pass, f.Right)
	if c.Err != nil {
		return nil, c.Err
	}
	src.loading = false
	return warnings, src.checkRenamed()
}

func (src *source) checkRenamed() error {
	if len(src.published.Names) == 0 {
		return nil
	}
	for variant := range src.published.variants() {
		if _, err := src.build(variant, harness.Site{Seed: 1}); err != nil {
			return fmt.Errorf("%w (once its names are replaced, as on any seed but 0)", err)
		}
	}
	return nil
}

func (src *source) scenario() harness.Scenario {
	f := src.published
	s := harness.Scenario{
		Name: string(f.Name), Summary: string(f.Summary), Lesson: string(f.Lesson), Source: string(f.Source),
		Tags: plain(f.Tags), Hints: plain(f.Hints), Look: f.Look, Errors: f.errorWords(), Assumed: plain(f.Assumed),
		Fixes: src.fixes(),
	}
	if len(f.Wrong) > 0 {
		s.Tempting = fixName("wrong", f.Wrong[0])
	}
	if len(s.Look) == 0 {
		s.Look = []string{"kubectl get pods -A"}
	}
	for i, v := range f.variants() {
		build := func(site harness.Site) harness.Incident { return src.buildOrFail(i, site) }
		s.Variants = append(s.Variants, harness.Variant{Name: string(v.Name), Summary: string(v.Summary), Build: build})
	}
	return s
}

// buildOrFail makes a run inconclusive if a name of this seed or site, such as one that is too long, breaks the file.
func (src *source) buildOrFail(variant int, site harness.Site) harness.Incident {
	incident, err := src.build(variant, site)
	if err == nil {
		return incident
	}
	incident = src.compiler(src.published, unchanged).incident(src.published.variants()[variant])
	incident.Setup = func(context.Context, *harness.Platform) error { return err }
	return incident
}

func plain[T ~string](values []T) []string {
	var all []string
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}
