package config

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/gate"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Off, as the path of relapse.yaml, says that there is none.
const Off = "off"

// File is relapse.yaml. A flag overrides the key of its name. A path is relative to this file, unless its key says otherwise.
type File struct {
	// Folders hold scenario files, which every command then knows by name.
	Folders []strictyaml.Placed `json:"folders,omitempty"`
	// Scenarios are NAME, NAME/VARIANT, FILE.yaml or FILE.yaml/VARIANT. An item can also be {name, exec}.
	Scenarios []Entry `json:"scenarios,omitempty"`
	// Tags select every scenario that has one of them.
	Tags []strictyaml.Placed `json:"tags,omitempty"`
	// All selects every scenario.
	All bool `json:"all,omitempty"`
	// Variants takes every variant of what is selected.
	Variants bool `json:"variants,omitempty"`
	// Seeds each make a case of their own. An item can be a range, such as 1-10. The default is 0.
	Seeds []Seeds `json:"seeds,omitempty"`
	// Repeat is how often each case is run.
	Repeat strictyaml.Count `json:"repeat,omitempty" empty:"refuse"`

	Run

	// Baseline is the file of outcomes to compare with.
	Baseline string       `json:"baseline,omitempty"`
	Budgets  gate.Budgets `json:"budgets,omitzero"`

	// Catalogue has the built-in scenarios, and those that this file leads to.
	Catalogue catalogue.Catalogue `json:"-"`
}

// Entry selects a scenario, and may give it a remediation of its own.
type Entry struct {
	strictyaml.Place `json:"-"`
	// Name is NAME, NAME/VARIANT, FILE.yaml or FILE.yaml/VARIANT.
	Name string `json:"name"`
	// Exec takes the place of the file's own exec for this scenario.
	Exec string `json:"exec,omitempty" empty:"refuse"`
}

// UnmarshalText reads the short form, which is only a name.
func (e *Entry) UnmarshalText(data []byte) error {
	e.Name = string(data)
	return nil
}

// Validate is called by the decoder.
func (e Entry) Validate() error {
	if e.Name == "" {
		return errors.New("this scenario has no name")
	}
	return nil
}

// ExecFor is the remediation that the most specific entry gives a case. It is empty if none does.
func (c File) ExecFor(key gate.Key) (exec string) {
	for _, name := range key.Names() {
		for _, entry := range c.Scenarios {
			if entry.Name == name && entry.Exec != "" {
				exec = entry.Exec
			}
		}
	}
	return exec
}

// Load reads relapse.yaml, and makes its paths relative to the caller. With no file, the built-in scenarios are still known.
func Load(path string, mustExist bool) (c File, err error) {
	if path != Off {
		err = strictyaml.Load(path, &c)
	}
	if err != nil && (mustExist || !errors.Is(err, fs.ErrNotExist)) {
		return File{}, err
	}
	c.locate(path)
	c.Baseline = beside(path, c.Baseline)
	if err := c.loadScenarios(path); err != nil {
		return File{}, err
	}
	if err := c.checkNames(); err != nil {
		return File{}, err
	}
	return c, nil
}

// loadScenarios reads the files, and puts their names in the place of their paths.
func (c *File) loadScenarios(config string) error {
	var own catalogue.Catalogue
	load := func(at strictyaml.Place, path string) (catalogue.Catalogue, error) {
		loaded, err := catalogue.Load(beside(config, path))
		if err == nil {
			own, err = own.With(loaded...)
		}
		if err != nil {
			return nil, at.Errorf("%w", err)
		}
		return loaded, nil
	}
	for _, folder := range c.Folders {
		if _, err := load(folder.Place, folder.Text); err != nil {
			return err
		}
	}
	var selected []Entry
	for _, entry := range c.Scenarios {
		path, variant := catalogue.SplitVariant(entry.Name)
		if !catalogue.IsPath(path) {
			selected = append(selected, entry)
			continue
		}
		loaded, err := load(entry.Place, path)
		if err != nil {
			return err
		}
		for _, s := range loaded {
			entry.Name = strings.TrimSuffix(s.Name+"/"+variant, "/")
			selected = append(selected, entry)
		}
	}
	c.Scenarios = selected
	c.Catalogue = catalogue.BuiltIn().Shadowed(own)
	return nil
}

func (c File) checkNames() error {
	execs := map[string]string{}
	for _, entry := range c.Scenarios {
		if _, _, err := c.Catalogue.Find(entry.Name); err != nil {
			return entry.Errorf("%w", err)
		}
		if entry.Exec == "" {
			continue
		}
		if earlier, given := execs[entry.Name]; given && earlier != entry.Exec {
			return entry.Errorf("%s has another exec above, and a baseline holds one outcome for each case", entry.Name)
		}
		execs[entry.Name] = entry.Exec
	}
	for _, budget := range c.Budgets.Scenarios {
		if _, _, err := c.Catalogue.Find(budget.Name.Text); err != nil {
			return budget.Name.Errorf("%w", err)
		}
	}
	for _, tag := range c.Tags {
		if _, err := c.Catalogue.Tagged(tag.Text); err != nil {
			return tag.Errorf("%w", err)
		}
	}
	return nil
}

// Selection is what the file selects: the names in scenarios, and the tags.
func (c File) Selection() (names, tags []string) {
	for _, entry := range c.Scenarios {
		names = append(names, entry.Name)
	}
	for _, tag := range c.Tags {
		tags = append(tags, tag.Text)
	}
	return names, tags
}

// Selected is the scenarios that the file selects. One that selects none leaves every scenario possible.
func (c File) Selected() catalogue.Catalogue {
	names, tags := c.Selection()
	if len(names)+len(tags) == 0 {
		return c.Catalogue
	}
	// The names and tags were checked as the file was read.
	scenarios, _ := c.Catalogue.Tagged(tags...)
	for _, name := range names {
		s, _, _ := c.Catalogue.Find(name)
		scenarios = append(scenarios, s)
	}
	return scenarios
}
