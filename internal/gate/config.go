package gate

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/remediation"
	"github.com/relapse-harness/relapse/internal/strictyaml"
	"github.com/relapse-harness/relapse/scenarios"
)

// Config is relapse.yaml. A flag overrides the key of its name.
type Config struct {
	// Scenarios are NAME or NAME/VARIANT.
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
	if b.Name == "" || b.Recovery == 0 {
		return errors.New("a budget needs name and recovery")
	}
	return nil
}

// For is the most specific budget of a case, or 0 if it has none.
func (b Budgets) For(key Key) time.Duration {
	budget := b.Recovery
	for _, name := range []string{key.Scenario, key.Scenario + "/" + key.Variant} {
		for _, own := range b.Scenarios {
			if string(own.Name) == name {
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
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	return c, nil
}

// Name is a scenario that exists, with or without a variant.
type Name string

// UnmarshalText checks the name as it is read, so that the error has its line.
func (n *Name) UnmarshalText(data []byte) error {
	*n = Name(data)
	name, variant, _ := strings.Cut(string(data), "/")
	s, err := scenarios.Find(name)
	if err == nil {
		_, err = s.Variant(variant)
	}
	return err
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

// Duration is a time above zero, such as 90s or 2m.
type Duration time.Duration

// UnmarshalText checks it as it is read.
func (d *Duration) UnmarshalText(data []byte) error {
	parsed, err := time.ParseDuration(string(data))
	if *d = Duration(parsed); err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a time such as 90s or 2m", data)
	}
	return nil
}
