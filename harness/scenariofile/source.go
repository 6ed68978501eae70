package scenariofile

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// maxIncluded bounds all that a file takes in by path, counting each use.
const maxIncluded = 16 << 20

// source is a file and those that it names, as they were when it was loaded.
type source struct {
	path string
	data []byte
	// published is the file with the names that it was written with, for the distribution that is asked for.
	published File
	asked     harness.Distribution
	// included grows only while loading is set, so that runs can share it.
	included map[string]string
	loading  bool
}

func open(path string, data []byte) (*source, error) {
	f, err := Decode(path, data, "")
	if err != nil {
		return nil, err
	}
	for _, name := range f.Names {
		if err := new(step.Name).UnmarshalText([]byte(name)); err != nil {
			return nil, f.Errorf("under names, %w", err)
		}
	}
	return &source{path: path, data: data, published: f, included: map[string]string{}}, nil
}

// under is the source as a site with that distribution reads it.
func (src source) under(asked harness.Distribution) (_ *source, err error) {
	src.asked = asked
	if len(src.published.Distributions) > 1 {
		src.published, err = Decode(src.path, src.data, asked)
	}
	return &src, err
}

// Decode reads a file as a site with that distribution does, which may be none. It checks only the keys and the types of their values.
func Decode(path string, data []byte, asked harness.Distribution) (File, error) {
	var f File
	err := strictyaml.DecodeEdited(path, data, &f, chooseFor(asked))
	// A newer format is likely to have keys that this one lacks, and its version says more than the first of those.
	if f.Schema > Schema || f.Schema < 0 {
		return f, f.Errorf("this file has schema %d, and this relapse reads up to %d", f.Schema, Schema)
	}
	return f, err
}

// build makes one run's incident, with a site's names.
func (src *source) build(variant int, site harness.Site) (harness.Incident, error) {
	rename := src.renamer(site)
	f, err := Decode(src.path, []byte(rename(string(src.data))), site.Distribution)
	if err != nil {
		return harness.Incident{}, err
	}
	c := src.compiler(f, rename)
	c.Site = site
	incident := c.incident(f.variants()[variant])
	if site.Distribution == harness.TKGI && c.suitsAny(src.fixes().Runbook) {
		incident.Needs.BOSH = true
	}
	return incident, c.Err
}

// compiler makes one run's incident.
type compiler struct {
	*step.Compiler
	file File
}

func (src *source) compiler(f File, rename func(string) string) compiler {
	c := compiler{Compiler: &step.Compiler{Site: harness.Site{Distribution: src.asked}, Dir: filepath.Dir(src.path)}, file: f}
	size := 0
	c.Include = func(at strictyaml.Place, path string) string {
		if c.Err != nil {
			return ""
		}
		content, err := src.include(path)
		c.Refuse(at, err)
		size += len(content)
		if size > maxIncluded {
			c.Refuse(at, fmt.Errorf("the files that are named come to more than %d bytes", maxIncluded))
			return ""
		}
		return rename(content)
	}
	return c
}

// include reads a file once, when the scenario is loaded, so that every run has the same.
func (src *source) include(path string) (string, error) {
	if content, known := src.included[path]; known {
		return content, nil
	}
	if !src.loading {
		return "", fmt.Errorf("the path %s holds one of names", path)
	}
	whole := path
	if !filepath.IsAbs(path) {
		whole = filepath.Join(filepath.Dir(src.path), path)
	}
	data, err := text.ReadFile(whole, maxIncluded)
	if err != nil {
		return "", err
	}
	src.included[path] = strings.ReplaceAll(string(data), "\r\n", "\n")
	return src.included[path], nil
}
