package gate

import (
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Config is relapse.yaml. A flag overrides the key of its name. A path is relative to this file, unless its key says otherwise.
type Config struct {
	// Folders hold scenario files, which every command then knows by name.
	Folders []Name `json:"folders,omitempty"`
	// Scenarios are NAME, NAME/VARIANT, FILE.yaml or FILE.yaml/VARIANT. An item can also be {name, exec}.
	Scenarios []Entry `json:"scenarios,omitempty"`
	// Tags select every scenario that has one of them.
	Tags []Name `json:"tags,omitempty"`
	// All selects every scenario.
	All bool `json:"all,omitempty"`
	// Variants takes every variant of what is selected.
	Variants bool `json:"variants,omitempty"`
	// Seeds each make a case of their own. An item can be a range, such as 1-10. The default is 0.
	Seeds []Seeds `json:"seeds,omitempty"`
	// Repeat is how often each case is run.
	Repeat Count `json:"repeat,omitempty" empty:"refuse"`

	// Backend is embedded or kind.
	Backend string `json:"backend,omitempty"`
	// NodeImage is the image of kind's nodes.
	NodeImage string `json:"nodeImage,omitempty"`
	// Site is the site file, which every command that runs a scenario then uses.
	Site string `json:"site,omitempty" empty:"refuse"`
	// AllowUnusedNames accepts a site file that has names which no selected scenario has.
	AllowUnusedNames bool `json:"allowUnusedNames,omitempty"`

	// Exec is the remediation, as a shell command. It runs in the caller's directory. The gate needs one for each case.
	Exec string `json:"exec,omitempty" empty:"refuse"`
	// Daemon says that the remediation never exits.
	Daemon bool `json:"daemon,omitempty"`
	// ControlWatch is how long a daemon is watched on a healthy system.
	ControlWatch Duration `json:"controlWatch,omitempty" empty:"refuse"`
	// RBAC is a file of roles and bindings.
	RBAC string `json:"rbac,omitempty" empty:"refuse"`
	// Env are KEY=VALUE settings for the remediation.
	Env []Setting `json:"env,omitempty"`
	// Timeout is how long the remediation may take.
	Timeout Duration `json:"timeout,omitempty" empty:"refuse"`
	// Isolate is true, to hide the user's files from the remediation; files, to do that but leave it the network; or off, not to confine it.
	Isolate remediation.Mode `json:"isolate,omitempty" empty:"refuse"`
	// IsolateRead are more files and folders that an isolated remediation can read.
	IsolateRead []string `json:"isolateRead,omitempty"`

	// Rules are Prometheus rule files, or PrometheusRule manifests.
	Rules []string `json:"rules,omitempty" empty:"refuse"`
	// ExpectAlert are alerts that must fire between the fault and the remediation. Each is NAME or SCENARIO[/VARIANT]=NAME.
	ExpectAlert []string `json:"expectAlert,omitempty" empty:"refuse"`
	// AllowAlert are alerts that may fire on a healthy system.
	AllowAlert []string `json:"allowAlert,omitempty"`
	// AlertWebhook is a URL that receives Alertmanager's webhook payload.
	AlertWebhook string `json:"alertWebhook,omitempty"`
	// Metrics gives the remediation a Prometheus query endpoint.
	Metrics bool `json:"metrics,omitempty"`
	// StartEarly starts the daemon before the fault.
	StartEarly bool `json:"startEarly,omitempty" empty:"refuse"`

	// Parallel is how many runs are done at once.
	Parallel Count `json:"parallel,omitempty"`
	// Out is the folder for reports and logs.
	Out string `json:"out,omitempty"`
	// Stream prints the remediation's output as it runs.
	Stream bool `json:"stream,omitempty"`

	// Baseline is the file of outcomes to compare with.
	Baseline string  `json:"baseline,omitempty"`
	Budgets  Budgets `json:"budgets,omitzero"`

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
func (c Config) ExecFor(key Key) (exec string) {
	for _, name := range key.names() {
		for _, entry := range c.Scenarios {
			if entry.Name == name && entry.Exec != "" {
				exec = entry.Exec
			}
		}
	}
	return exec
}

// names are what relapse.yaml can call a case, the most specific last.
func (k Key) names() []string { return []string{k.Scenario, k.Scenario + "/" + k.Variant} }

// Budgets limit the time from the remediation's start to stable recovery.
type Budgets struct {
	// Recovery holds for every case that has no budget of its own.
	Recovery  Duration `json:"recovery,omitzero" empty:"refuse"`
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
	for _, name := range key.names() {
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
	for _, file := range c.paths() {
		if *file != "" {
			*file = beside(path, *file)
		}
	}
	if err := c.loadScenarios(path); err != nil {
		return Config{}, err
	}
	if err := c.checkNames(); err != nil {
		return Config{}, err
	}
	return c, nil
}

func (c *Config) paths() []*string {
	paths := []*string{&c.RBAC, &c.Baseline, &c.Site, &c.Out}
	for _, list := range [][]string{c.IsolateRead, c.Rules} {
		for i := range list {
			paths = append(paths, &list[i])
		}
	}
	return paths
}

func beside(config, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(config), path)
}

// loadScenarios reads the files, and puts their names in the place of their paths.
func (c *Config) loadScenarios(config string) error {
	var own catalogue.Catalogue
	load := func(at strictyaml.Place, path string) (catalogue.Catalogue, error) {
		loaded, err := catalogue.Load(beside(config, path))
		if err == nil {
			own, err = own.With(loaded...)
		}
		if err != nil {
			// It is not wrapped, lest a missing folder be taken for a missing relapse.yaml.
			return nil, at.Errorf("%v", err)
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

func (c Config) checkNames() error {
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
func (c Config) Selection() (names, tags []string) {
	for _, entry := range c.Scenarios {
		names = append(names, entry.Name)
	}
	for _, tag := range c.Tags {
		tags = append(tags, tag.Text)
	}
	return names, tags
}
