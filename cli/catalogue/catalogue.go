// Package catalogue finds scenarios: the built-in ones, and the user's files.
package catalogue

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/scenarios"
	"github.com/relapse-harness/relapse/scenarios/compound"
)

// ConfigFile is the default name of the settings, which a folder of scenarios may also hold.
const ConfigFile = "relapse.yaml"

// SiteFile is the name that relapse init gives a site file. A folder of scenarios may hold it too.
const SiteFile = "relapse-site.yaml"

// Catalogue is the scenarios that can be asked for by name.
type Catalogue []harness.Scenario

// BuiltIn has no file of the user's.
func BuiltIn() Catalogue { return scenarios.All() }

func isYAML(path string) bool {
	return slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(path)))
}

// IsPath tells a file or a folder from NAME/VARIANT, by its form alone.
func IsPath(name string) bool {
	return isYAML(name) || strings.HasPrefix(name, ".") || filepath.IsAbs(name) || strings.HasSuffix(name, "/")
}

// SplitVariant takes FILE.yaml/VARIANT apart. Any other name is returned whole.
func SplitVariant(name string) (path, variant string) {
	slash := strings.LastIndexByte(name, '/')
	if slash < 0 || !isYAML(name[:slash]) {
		return name, ""
	}
	if info, err := os.Stat(name[:slash]); err == nil && info.IsDir() {
		return name, ""
	}
	return name[:slash], name[slash+1:]
}

// Files are the YAML files directly in a folder, or else the path itself.
func Files(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := entry.Name()
		if isYAML(name) && name != ConfigFile && name != SiteFile && !strings.HasPrefix(name, ".") && !entry.IsDir() {
			files = append(files, filepath.Join(path, name))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no scenario file", path)
	}
	return files, err
}

// Load reads a file, or a folder of them.
func Load(path string) (loaded Catalogue, err error) {
	files, err := Files(path)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		s, err := scenarios.Load(file)
		if err != nil {
			return nil, err
		}
		loaded = append(loaded, s)
	}
	return loaded, nil
}

// With adds scenarios. Two of one name are refused, since reports and baselines go by the name.
func (c Catalogue) With(more ...harness.Scenario) (Catalogue, error) {
	c = slices.Clone(c)
	for _, s := range more {
		switch i := c.index(s.Name); {
		case i < 0:
			c = append(c, s)
		case c[i].File != s.File && !text.SameFile(c[i].File, s.File):
			const builtIn = "a built-in scenario"
			return nil, fmt.Errorf("%s and %s are both named %s", cmp.Or(c[i].File, builtIn), cmp.Or(s.File, builtIn), s.Name)
		}
	}
	return c, nil
}

// Tagged lists the scenarios that have any of the tags. A tag that none has is an error.
func (c Catalogue) Tagged(tags ...string) (tagged Catalogue, err error) {
	var known []string
	for _, s := range c {
		known = append(known, s.Tags...)
		if slices.ContainsFunc(s.Tags, func(tag string) bool { return slices.Contains(tags, tag) }) {
			tagged = append(tagged, s)
		}
	}
	slices.Sort(known)
	for _, tag := range tags {
		if !slices.Contains(known, tag) {
			return nil, text.Unknown("tag", tag, slices.Compact(known))
		}
	}
	return tagged, nil
}

// Shadowed puts the user's scenarios in the place of built-in ones of their names.
// A release that adds a scenario then breaks nobody's folder.
func (c Catalogue) Shadowed(own Catalogue) Catalogue {
	return append(slices.DeleteFunc(slices.Clone(c), func(s harness.Scenario) bool { return own.Has(s.Name) }), own...)
}

// Has reports whether a scenario has that name.
func (c Catalogue) Has(name string) bool { return c.index(name) >= 0 }

func (c Catalogue) index(name string) int {
	return slices.IndexFunc(c, func(s harness.Scenario) bool { return s.Name == name })
}

// Find takes NAME or NAME/VARIANT. Its error has the nearest valid one.
func (c Catalogue) Find(name string) (harness.Scenario, harness.Variant, error) {
	name, variant, _ := strings.Cut(name, "/")
	if name == "compound" && strings.Contains(variant, "+") {
		return c.pair(variant)
	}
	if i := c.index(name); i >= 0 {
		v, err := c[i].Variant(variant)
		return c[i], v, err
	}
	names := make([]string, len(c))
	for i, s := range c {
		names[i] = s.Name
	}
	return harness.Scenario{}, harness.Variant{}, text.Unknown("scenario", name, names)
}

// pair finds the variant of compound that is named ONE+OTHER.
func (c Catalogue) pair(variant string) (harness.Scenario, harness.Variant, error) {
	one, other, _ := strings.Cut(variant, "+")
	var found []harness.Scenario
	for _, name := range []string{one, other} {
		if strings.Contains(name, "/") {
			return harness.Scenario{}, harness.Variant{}, fmt.Errorf("%s names a variant, and a pair takes only the default ones", name)
		}
		s, _, err := c.Find(name)
		if err != nil {
			return harness.Scenario{}, harness.Variant{}, err
		}
		found = append(found, s)
	}
	s, err := compound.Pair(variant, found[0], found[1])
	if err != nil {
		return harness.Scenario{}, harness.Variant{}, err
	}
	return s, s.Variants[0], nil
}
