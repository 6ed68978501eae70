package scenariofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Schema is the newest version of the format.
const Schema = 1

// Variant is the name of a file's one variant.
const Variant = "default"

// maxIncluded bounds all that a file takes in by path, counting each use.
const maxIncluded = 16 << 20

// source is a file and those that it names, as they were when it was loaded.
type source struct {
	path     string
	data     []byte
	names    *regexp.Regexp
	included map[string]string
}

// Load reads a file and checks all that can be checked without a platform.
func Load(path string) (harness.Scenario, error) {
	data, err := text.ReadFile(path, strictyaml.MaxBytes)
	if err != nil {
		return harness.Scenario{}, err
	}
	s, err := Parse(path, data)
	s.File = path
	return s, err
}

// Parse is Load for a file that has been read.
func Parse(path string, data []byte) (harness.Scenario, error) {
	src := &source{path: path, data: data, included: map[string]string{}}
	c, err := src.at(0)
	if err != nil {
		return harness.Scenario{}, err
	}
	f := c.File
	c.incident()
	s := harness.Scenario{Name: string(f.Name), Summary: string(f.Summary), Lesson: string(f.Lesson), Source: string(f.Source), Look: f.Look, Scripts: c.scripts()}
	if c.err != nil {
		return harness.Scenario{}, c.err
	}
	if src.names = pattern(f.Names); src.names != nil {
		if _, err := src.build(1); err != nil {
			return harness.Scenario{}, fmt.Errorf("%w (once its names are replaced, as on any seed but 0)", err)
		}
	}
	for _, hint := range f.Hints {
		s.Hints = append(s.Hints, string(hint))
	}
	if len(f.Wrong) > 0 {
		s.Tempting = fixPath("wrong", f.Wrong[0])
	}
	if len(s.Look) == 0 {
		s.Look = []string{"kubectl get pods -A"}
	}
	s.Variants = []harness.Variant{{Name: Variant, Summary: string(cmp.Or(f.Trigger, f.Summary)), Build: func(site harness.Site) harness.Incident {
		incident, err := src.build(site)
		if err != nil {
			// Only a name that is too long on this seed alone can lead here. The run is then inconclusive.
			incident, _ = src.build(0)
			incident.Setup = func(context.Context, *harness.Platform) error { return err }
		}
		return incident
	}}}
	return s, nil
}

// at reads the file with a site's names.
func (src *source) at(site harness.Site) (*compiler, error) {
	c := &compiler{source: src, site: site}
	if err := strictyaml.Decode(src.path, []byte(c.rename(string(src.data))), &c.File); err != nil {
		// A newer format is likely to have keys that this one lacks.
		if c.Schema <= Schema {
			return nil, err
		}
	}
	if c.Schema > Schema || c.Schema < 0 {
		return nil, c.Errorf("this file has schema %d, and this relapse reads up to %d", c.Schema, Schema)
	}
	return c, nil
}

func (src *source) build(site harness.Site) (harness.Incident, error) {
	c, err := src.at(site)
	if err != nil {
		return harness.Incident{}, err
	}
	incident := c.incident()
	return incident, c.err
}

// pattern matches the names as words, and whole image references so that those can be kept.
func pattern(names []Name) *regexp.Regexp {
	if len(names) == 0 {
		return nil
	}
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = string(name)
	}
	slices.SortFunc(words, func(a, b string) int { return len(b) - len(a) })
	return regexp.MustCompile(regexp.QuoteMeta(fixture.Registry) + `[\w.-]+|\b(` + strings.Join(words, "|") + `)\b`)
}

// compiler makes one run's incident. It keeps the first mistake that it meets.
type compiler struct {
	File
	source *source
	site   harness.Site
	err    error
	// size is how much has been included.
	size int
}

func (c *compiler) refuse(at strictyaml.Place, err error) {
	if c.err == nil && err != nil {
		c.err = at.Errorf("%w", err)
	}
}

func (c *compiler) require(at strictyaml.Place, holds bool, otherwise string) {
	if !holds {
		c.refuse(at, errors.New(otherwise))
	}
}

func (c *compiler) rename(words string) string {
	if c.source.names == nil || c.site == 0 {
		return words
	}
	return c.source.names.ReplaceAllStringFunc(words, func(word string) string {
		if strings.HasPrefix(word, fixture.Registry) {
			return word
		}
		return c.site.Name(word)
	})
}

func (c *compiler) dir() string { return filepath.Dir(c.source.path) }

// include reads a file once, when the scenario is loaded, so that every run has the same.
func (c *compiler) include(at strictyaml.Place, path string) string {
	content, known := c.source.included[path]
	if !known && c.err == nil && c.site == 0 {
		whole := path
		if !filepath.IsAbs(path) {
			whole = filepath.Join(c.dir(), path)
		}
		data, err := text.ReadFile(whole, maxIncluded)
		c.refuse(at, err)
		content = strings.ReplaceAll(string(data), "\r\n", "\n")
		c.source.included[path] = content
	} else if !known {
		c.refuse(at, fmt.Errorf("the path %s holds one of names", path))
	}
	if c.size += len(content); c.size > maxIncluded {
		c.refuse(at, fmt.Errorf("the files that are named come to more than %d bytes", maxIncluded))
		return ""
	}
	return c.rename(content)
}
