package scenariofile

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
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
	warnings, err = src.checkEach()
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

// checkEach checks the file for each of its distributions.
func (src *source) checkEach() (warnings []string, err error) {
	warnings, err = src.check()
	if err != nil || len(src.published.Distributions) < 2 {
		return warnings, err
	}
	for _, d := range src.published.Distributions[1:] {
		other, err := src.under(d)
		if err != nil {
			return nil, fmt.Errorf("%w (under %s)", err, d)
		}
		f := other.published
		if f.Name != src.published.Name || !slices.Equal(f.variantNames(), src.published.variantNames()) {
			return nil, f.Errorf("the name and the variants must be the same under %s, since baselines go by them", d)
		}
		more, err := other.check()
		if err != nil {
			return nil, fmt.Errorf("%w (under %s)", err, d)
		}
		warnings = kit.Union(warnings, more, unchanged)
	}
	return warnings, nil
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
	warnings = append(warnings, c.remoteCommandWarnings()...)
	src.loading = false
	return warnings, src.checkRenamed()
}

func (src *source) checkRenamed() error {
	if len(src.published.Names) == 0 {
		return nil
	}
	for variant := range src.published.variants() {
		if _, err := src.build(variant, harness.Site{Seed: 1, Distribution: src.asked}); err != nil {
			return fmt.Errorf("%w (once its names are replaced, as on any seed but 0)", err)
		}
	}
	return nil
}

func (src *source) scenario() harness.Scenario {
	f := src.published
	s := harness.Scenario{Name: string(f.Name), Tags: plain(f.Tags), Vendor: string(f.Vendor)}
	src.describe(&s)
	if len(f.Distributions) > 1 {
		s.Adapt = func(s *harness.Scenario, asked harness.Distribution) {
			// A file that does not decode for this distribution fails as it is built.
			if adapted, err := src.under(asked); err == nil {
				adapted.describe(s)
			}
		}
	}
	for i, v := range f.variants() {
		build := func(site harness.Site) harness.Incident { return src.buildOrFail(i, site) }
		s.Variants = append(s.Variants, harness.Variant{Name: string(v.Name), Summary: string(v.Summary), Build: build})
	}
	return s
}

// describe sets the fields that can differ between distributions.
func (src *source) describe(s *harness.Scenario) {
	f := src.published
	s.Summary, s.Lesson, s.Source = string(f.Summary), string(f.Lesson), string(f.Source)
	s.Hints, s.Errors, s.Assumed = plain(f.Hints), f.errorWords(), plain(f.Assumed)
	s.Fixes, s.Look, s.Tempting = src.fixes(), f.Look, ""
	if len(f.Wrong) > 0 {
		s.Tempting = fixName("wrong", f.Wrong[0])
	}
	if len(s.Look) == 0 {
		s.Look = []string{"kubectl get pods -A"}
	}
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
