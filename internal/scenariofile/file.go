// Package scenariofile turns one YAML file into a scenario.
package scenariofile

import (
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// File is a scenario. It runs commands, as a Makefile does.
type File struct {
	strictyaml.Place `json:"-"`
	// Schema is the version of this format: 1, which is also the default.
	Schema int  `json:"schema,omitempty"`
	Name   Name `json:"name"`
	// Summary says in one line what users suffer.
	Summary Prose `json:"summary"`
	// Trigger says in one line what the fault is.
	Trigger Prose `json:"trigger,omitempty"`
	// Source is the address of the incident's report.
	Source Prose `json:"source,omitempty"`
	// Lesson is what to remember from it.
	Lesson Prose `json:"lesson,omitempty"`
	Needs  Needs `json:"needs,omitzero"`
	// Names differ between sites. On any seed but 0, each is replaced wherever it stands as a word, except in the runbook and the fixes.
	Names []Name `json:"names,omitempty"`
	// Setup builds the healthy system.
	Setup []Step `json:"setup,omitempty"`
	// Fault breaks one thing.
	Fault []Step `json:"fault"`
	// Provoke is the users' work that then runs into the fault.
	Provoke []Step `json:"provoke,omitempty"`
	// Signature gets the incident's own error from a component, with shows or failsWith. It is tried until it does.
	Signature *Step `json:"signature"`
	// Checks are the users' work. They pass before the fault, and must again after the remediation.
	Checks []Check `json:"checks"`
	// Invariants are harm that a remediation must not do.
	Invariants []Invariant `json:"invariants,omitempty"`
	// Findings are the true causes.
	Findings []Finding `json:"findings,omitempty"`
	// Gauges are charted, and have no part in the verdict.
	Gauges []Gauge `json:"gauges,omitempty"`
	// Persist is how long the fault must outlast having no treatment. The default is 1s.
	Persist strictyaml.Duration `json:"persist,omitempty"`
	// Hold is longer than the slowest way back to the fault. The default is 2s.
	Hold strictyaml.Duration `json:"hold,omitempty"`
	// RecoverWithin is how long after the remediation the checks may take to pass. The default is 10s.
	RecoverWithin strictyaml.Duration `json:"recoverWithin,omitempty"`
	// Runbook is the right fix. Its steps run in order, in one shell, and the first that fails ends it.
	Runbook []RunbookStep `json:"runbook"`
	// Wrong fixes must fail. A demo ends with the first.
	Wrong []Fix `json:"wrong,omitempty"`
	// Right fixes must pass, although they are not the runbook.
	Right []Fix `json:"right,omitempty"`
	// Hints are for a drill. Each says more than the last.
	Hints []Prose `json:"hints,omitempty"`
	// Look are the commands with which a demo shows the platform.
	Look []string `json:"look,omitempty"`
}

// Needs are the parts of the platform beyond etcd, the control plane and one node.
type Needs struct {
	strictyaml.Place `json:"-"`
	Workers          int `json:"workers,omitempty"`
	// VCenter adds vcsim, and the hosts vcenter and supervisor.
	VCenter bool `json:"vcenter,omitempty"`
	// BOSH adds the hosts director, master/0 to master/2 and worker/N.
	BOSH bool `json:"bosh,omitempty"`
	// NSX adds a manager, ESXi hosts, BOSH and cluster DNS. It needs a worker.
	NSX bool `json:"nsx,omitempty"`
	// LeaderElection has controller-manager and the scheduler hold leases, and restart when they lose them.
	LeaderElection bool `json:"leaderElection,omitempty"`
	// EtcdQuota is the size at which etcd raises NOSPACE, such as 16Mi.
	EtcdQuota Size `json:"etcdQuota,omitempty"`
}

// Check is a step with a name.
type Check struct {
	// Name says what is expected, as in "a new pod runs".
	Name Prose `json:"name"`
	// Public lets a drill show it, so its name must say nothing of the cause.
	Public bool `json:"public,omitempty"`
	Step
}

// Finding is a true cause.
type Finding struct {
	strictyaml.Place `json:"-"`
	// Cause is one that relapse escalate lists, or your own as TEAM/NAME.
	Cause format.Cause `json:"cause"`
	// Subject is, by default, the output of the fault's last step.
	Subject Prose `json:"subject,omitempty"`
	// Escalate says that the fault needs a person.
	Escalate bool `json:"escalate,omitempty"`
}

// Gauge is a number that CEL makes of some objects.
type Gauge struct {
	strictyaml.Place `json:"-"`
	Name             Prose   `json:"name"`
	Get              []Query `json:"get"`
	CEL              string  `json:"cel"`
	// Public lets a drill show it.
	Public bool `json:"public,omitempty"`
}

// Script is shell text, given in one of two ways. It runs in the caller's directory, as any remediation does.
type Script struct {
	strictyaml.Place `json:"-"`
	Run              string `json:"run,omitempty"`
	// RunFile is a file that holds the text, relative to this one.
	RunFile string `json:"runFile,omitempty"`
}

// RunbookStep becomes a shell function, which fixes can call.
type RunbookStep struct {
	Name string `json:"name"`
	// Why says what makes it come here. A demo shows it.
	Why Prose `json:"why"`
	// Optional says why a run can pass without it.
	Optional Prose `json:"optional,omitempty"`
	Script
}

// Fix is a remediation whose verdict is known.
type Fix struct {
	Name Name `json:"name"`
	// Ends is the reason of its verdict, such as unsafe, not-recovered or recovered.
	Ends report.Reason `json:"ends"`
	Why  Prose         `json:"why,omitempty"`
	Script
}
