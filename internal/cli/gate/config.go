package gate

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Config is relapse.yaml. A flag overrides the key of its name.
type Config struct {
	// Folders hold scenario files, which every command then knows by name. They are relative to this file.
	Folders []Name `json:"folders,omitempty"`
	// Scenarios are NAME, NAME/VARIANT, or FILE.yaml relative to this file.
	Scenarios []Name `json:"scenarios,omitempty"`
	// All selects every scenario.
	All bool `json:"all,omitempty"`
	// Variants takes every variant of what is selected.
	Variants bool `json:"variants,omitempty"`
	// Seeds each make a case of their own. The default is 0.
	Seeds []int64 `json:"seeds,omitempty"`
	// Repeat is how often each case is run.
	Repeat Count `json:"repeat,omitempty"`
	// Backend is embedded or kind.
	Backend   string `json:"backend,omitempty"`
	NodeImage string `json:"nodeImage,omitempty"`
	// Exec is the remediation, as a shell command. It runs in the caller's directory.
	Exec string `json:"exec,omitempty"`
	// Daemon says that the remediation never exits.
	Daemon bool `json:"daemon,omitempty"`
	// RBAC is a file of roles and bindings, relative to this one.
	RBAC string `json:"rbac,omitempty"`
	// Env are KEY=VALUE settings for the remediation.
	Env []Setting `json:"env,omitempty"`
	// Timeout is how long the remediation may take.
	Timeout Duration `json:"timeout,omitempty"`
	// Baseline is a file, relative to this one.
	Baseline string  `json:"baseline,omitempty"`
	Budgets  Budgets `json:"budgets,omitzero"`

	// Catalogue has the built-in scenarios, and those that this file leads to.
	Catalogue catalogue.Catalogue `json:"-"`
}

// Budgets limit the time from the remediation's start to stable recovery.
type Budgets struct {
	// Recovery holds for every case that has no budget of its own.
	Recovery  Duration `json:"recovery,omitempty"`
	Scenarios []Budget `json:"scenarios,omitempty"`
}

// Budget is that of one scenario, or of one variant.
type Budget struct {
	Name     Name     `json:"name"`
	Recovery Duration `json:"recovery"`
}

// Validate is called by the decoder.
func (b Budget) Validate() error {
	if b.Name.Text == "" || b.Recovery == 0 {
		return errors.New("a budget needs name and recovery")
	}
	return nil
}

// For is the most specific budget of a case, or 0 if it has none.
func (b Budgets) For(key Key) time.Duration {
	budget := b.Recovery
	for _, name := range []string{key.Scenario, key.Scenario + "/" + key.Variant} {
		for _, own := range b.Scenarios {
			if own.Name.Text == name {
				budget = own.Recovery
			}
		}
	}
	return time.Duration(budget)
}

// LoadConfig reads relapse.yaml, and makes its paths relative to the caller.
func LoadConfig(path string) (c Config, err error) {
	if err := strictyaml.Load(path, &c); err != nil {
		return Config{}, err
	}
	for _, file := range []*string{&c.RBAC, &c.Baseline} {
		if *file != "" {
			*file = beside(path, *file)
		}
	}
	if err := c.findScenarios(path); err != nil {
		return Config{}, err
	}
	return c, nil
}

func beside(config, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(config), path)
}

// findScenarios loads the files, puts their names in place of their paths, and checks every name.
func (c *Config) findScenarios(path string) error {
	var own catalogue.Catalogue
	load := func(entry Name) (names []Name, err error) {
		loaded, err := catalogue.Load(beside(path, entry.Text))
		if err == nil {
			own, err = own.With(loaded...)
		}
		if err != nil {
			// It is not wrapped, lest a missing folder be taken for a missing relapse.yaml.
			return nil, entry.Errorf("%v", err)
		}
		for _, s := range loaded {
			names = append(names, Name{entry.Place, s.Name})
		}
		return names, nil
	}
	for _, folder := range c.Folders {
		if _, err := load(folder); err != nil {
			return err
		}
	}
	var selected []Name
	for _, entry := range c.Scenarios {
		names := []Name{entry}
		if catalogue.IsPath(entry.Text) {
			var err error
			if names, err = load(entry); err != nil {
				return err
			}
		}
		selected = append(selected, names...)
	}
	c.Scenarios, c.Catalogue = selected, catalogue.BuiltIn().Shadowed(own)
	for _, budget := range c.Budgets.Scenarios {
		selected = append(slices.Clip(selected), budget.Name)
	}
	for _, name := range selected {
		if _, _, err := c.Catalogue.Find(name.Text); err != nil {
			return name.Errorf("%w", err)
		}
	}
	return nil
}

// Name leads to scenarios. It keeps its line, since it can be checked only once the whole file has been read.
type Name struct {
	strictyaml.Place
	Text string
}

// UnmarshalText takes it as it is.
func (n *Name) UnmarshalText(data []byte) error {
	n.Text = string(data)
	return nil
}

// Setting is KEY=VALUE.
type Setting string

// UnmarshalText checks it as it is read.
func (s *Setting) UnmarshalText(data []byte) error {
	*s = Setting(data)
	return remediation.CheckSetting(string(data))
}

// Count is a number of runs.
type Count int

// UnmarshalText checks it as it is read.
func (c *Count) UnmarshalText(data []byte) error {
	n, err := strconv.Atoi(string(data))
	if *c = Count(n); err != nil || n < 1 {
		return fmt.Errorf("%q is not a whole number above 0", data)
	}
	return nil
}

// Duration is a time above zero.
type Duration = strictyaml.Duration
