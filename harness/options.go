package harness

import (
	"time"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
)

// The defaults of Options.
const (
	DefaultExec    = "relapse heal --yes --allow disruptive"
	DefaultTimeout = 10 * time.Minute
)

// Options say how to run a scenario. Only Logs must be set.
//
// A field with the tag flag is also that flag of the commands under in, or of every command that runs a scenario if there is no
// such tag. Its json tag is its key in relapse.yaml, and a run's replay line gives it again.
type Options struct {
	// Variant is empty for the default.
	Variant string `json:"-"`
	// Seed varies the incident's names and what it breaks.
	Seed int64 `json:"-" flag:"seed" help:"varies the incident's names and what it breaks; 0 has the names from its public report"`

	// Exec is the remediation, as a shell command. It runs in the caller's directory. The gate needs one for each case.
	Exec string `json:"exec,omitempty" empty:"refuse" flag:"exec" in:"run gate" help:"the remediation, as a shell command; --exec true leaves the incident untreated"`
	// Daemon is for a remediation that never exits. It is judged once recovery holds, and then stopped.
	Daemon bool `json:"daemon,omitempty" flag:"daemon" in:"run gate" help:"the remediation never exits: judge it once recovery holds, and then stop it"`
	// ControlWatch is how long a daemon is watched on a healthy system. The default is 10 seconds.
	ControlWatch time.Duration `json:"controlWatch,omitempty" empty:"refuse" flag:"control-watch" in:"run gate" help:"with --daemon, how long to watch it on a healthy system (default 10s)"`
	// RBAC is a file of roles and bindings, which are then the remediation's only Kubernetes permissions.
	RBAC string `json:"rbac,omitempty" empty:"refuse" path:"true" flag:"rbac" in:"run gate up" help:"give the remediation only the Kubernetes permissions of the roles and bindings in this <file>"`
	// Env are KEY=VALUE settings for the remediation.
	Env Env `json:"env,omitempty" flag:"env" in:"run gate verify parity demo drill up" help:"a <KEY=VALUE> setting for the remediation; can be repeated"`
	// Isolate is true, to hide the user's files from the remediation; files, to do that but leave it the network; or off, not to confine it.
	Isolate Isolation `json:"isolate,omitempty" empty:"refuse" flag:"isolate" help:"also hide your files from the remediation; --isolate=files does that but leaves it the network, and --isolate=off lets it do all that you can"`
	// IsolateRead are more files and folders that an isolated remediation can read.
	IsolateRead []string `json:"isolateRead,omitempty" path:"true" flag:"isolate-read" in:"run gate verify parity demo drill" help:"another <path> that an isolated remediation can read; can be repeated"`
	// Hide are paths that an isolated remediation cannot read, even in its own folder. Logs, Site and the scenario's file always are.
	Hide []string `json:"-"`

	// Rules are Prometheus rule files, or PrometheusRule manifests.
	Rules []string `json:"rules,omitempty" empty:"refuse" path:"true" flag:"rules" in:"run gate up coverage" help:"evaluate the Prometheus rules or PrometheusRule manifests in this <file>; can be repeated"`
	// ExpectAlert are alerts that must fire between the fault and the remediation. Each is NAME or SCENARIO[/VARIANT]=NAME.
	ExpectAlert []string `json:"expectAlert,omitempty" empty:"refuse" flag:"expect-alert" in:"run gate up" help:"fail unless the alert of this <name> fires before the remediation; SCENARIO=NAME limits it to one scenario; can be repeated"`
	// AllowAlert are alerts that may fire on a healthy system.
	AllowAlert []string `json:"allowAlert,omitempty" flag:"allow-alert" in:"run gate up coverage" help:"the <name> of an alert that may fire on a healthy system; can be repeated"`
	// AlertWebhook is a URL that receives Alertmanager's webhook payload.
	AlertWebhook string `json:"alertWebhook,omitempty" empty:"refuse" flag:"alert-webhook" in:"run gate up" help:"post Alertmanager's webhook payload to this <URL>"`
	// AlertToken is a file that holds the bearer token which the receiver wants.
	AlertToken string `json:"alertToken,omitempty" empty:"refuse" path:"true" flag:"alert-token" in:"run gate up" help:"send the bearer token in this <file> to the alerts' receiver"`
	// Metrics gives the remediation a Prometheus query endpoint.
	Metrics bool `json:"metrics,omitempty" flag:"metrics" in:"run gate up" help:"give the remediation a Prometheus query endpoint, as --rules also does"`
	// StartEarly starts the daemon before the fault. What it writes before the fault is harm.
	StartEarly bool `json:"startEarly,omitempty" empty:"refuse" flag:"start-early" in:"run gate" help:"with --daemon, start it before the fault; any write before the fault is harm"`
	// Survey leaves the fault untreated until every alert has had its time, and then ends the run as not-alerted.
	Survey bool `json:"-"`

	// Site is a site file.
	Site string `json:"site,omitempty" empty:"refuse" path:"true" flag:"site" help:"a <file> of your names, add-ons, images and allowances"`
	// AllowUnusedNames accepts a site file that has names which no selected scenario has.
	AllowUnusedNames bool `json:"allowUnusedNames,omitempty" flag:"allow-unused-names" help:"accept names in the site file that no selected scenario has"`
	// Timeout is how long the remediation may take.
	Timeout time.Duration `json:"timeout,omitempty" empty:"refuse" flag:"timeout" in:"run gate verify parity" help:"how long the remediation may take"`
	// Patient waits for a recovery even after a remediation that did nothing, which shows a fault that heals by itself.
	Patient bool `json:"-"`
	// Backend is embedded, which is the default, or kind.
	Backend Backend `json:"backend,omitempty" flag:"backend" in:"run gate verify demo drill up coverage" help:"where the cluster runs: embedded or kind"`
	// Kubernetes is a folder of upstream's control-plane binaries, which run in place of the linked ones.
	Kubernetes string `json:"kubernetes,omitempty" empty:"refuse" path:"true" flag:"kubernetes" in:"run gate verify demo drill up coverage" help:"run the kube-apiserver, kube-controller-manager and kube-scheduler in this <folder>, in place of the linked ones"`
	// NodeImage is the image of kind's nodes. The default is kind's stock image.
	NodeImage string `json:"nodeImage,omitempty" flag:"node-image" help:"kind's node image, which decides the Kubernetes version (default kind's stock image)"`

	// Logs is a folder for the components' logs.
	Logs string `json:"-"`
	// Keep, if set, is called with the verdict while the platform is still up, and that lasts until it returns.
	Keep func(Result, Entrance) `json:"-"`
	// Files, if set, is what Load has returned for these options, so that several runs read the files only once.
	Files *Files `json:"-"`
	Hooks Hooks  `json:"-"`
}

// Backend is where the cluster runs.
type Backend string

// The backends.
const (
	// Embedded needs nothing installed.
	Embedded Backend = "embedded"
	// Kind needs Docker or Podman, and the node image.
	Kind Backend = "kind"
)

// Isolation is how far a remediation is kept from this machine.
type Isolation = remediation.Mode

// The values of --isolate.
const (
	// Confined reads what the user can, writes to the current and temporary folders, and connects only to the platform.
	Confined = remediation.Confined
	// Isolated also hides the user's files and processes. IsolatedFiles does that, but leaves the network.
	Isolated      = remediation.Isolated
	IsolatedFiles = remediation.IsolatedFiles
	// Unconfined can do all that the user can.
	Unconfined = remediation.Unconfined
)

// Isolation is the mode in which the remediation runs. relapse's own pipeline and no treatment need no confinement.
func (o Options) Isolation() Isolation {
	builtIn := o.Exec == "" || o.Exec == DefaultExec || o.Exec == "true"
	// Work that is graded again and again is done in a shell that relapse did not start.
	if o.Hooks.Again != nil || o.Isolate == Confined && o.Hooks.ByHand == nil && builtIn {
		return Unconfined
	}
	return o.Isolate
}

// StepIsolation is the mode in which a scenario's own shell commands run. A user's file must not inject its fault into a real system.
func (o Options) StepIsolation(s Scenario) Isolation {
	if s.File != "" && o.Isolate != Unconfined {
		return Confined
	}
	return Unconfined
}

// Env is a list of KEY=VALUE settings.
type Env []string

// Validate refuses a setting that would replace one of the run's own.
func (e Env) Validate() error {
	for _, setting := range e {
		if err := remediation.CheckSetting(setting); err != nil {
			return err
		}
	}
	return nil
}

// Entrance is the way into a platform that is being kept, with the remediation's identity.
type Entrance struct {
	Kubeconfig string
	// Script sets the remediation's environment in a shell that sources it.
	Script string
}
