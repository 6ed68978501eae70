// Package scenariofile turns one YAML file into a scenario.
package scenariofile

import (
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// File is a scenario. It runs commands, as a Makefile does.
type File struct {
	strictyaml.Place `json:"-"`
	// Schema is the version of this format: 1, which is also the default.
	Schema int `json:"schema,omitempty"`
	// Name goes into reports and baselines.
	Name step.Name `json:"name"`
	// Summary says in one line what users suffer.
	Summary step.Prose `json:"summary"`
	// Tags select it on the command line. The first is its family.
	Tags []step.Name `json:"tags,omitempty"`
	// Trigger says in one line what the fault is.
	Trigger step.Prose `json:"trigger,omitempty"`
	// Source is the address of the incident's report.
	Source step.Prose `json:"source,omitempty"`
	// Lesson is what to remember from it.
	Lesson step.Prose `json:"lesson,omitempty"`
	// Assumed is what the scenario takes for granted or simulates, beyond what its source says.
	Assumed []step.Prose `json:"assumed,omitempty"`
	// Notes are further paragraphs for the scenario's page.
	Notes []step.Prose `json:"notes,omitempty"`
	// Distributions are those that it has, of kubeadm and tkgi, with the default first. With this key, any value can be
	// a choice such as {kubeadm: A, tkgi: B}. Without it, a file that touches no host has both, and one that needs bosh has tkgi.
	Distributions []harness.Distribution `json:"distributions,omitempty" empty:"refuse"`
	// Vendor is the product that it belongs to, if it cannot happen elsewhere. A site's distribution then leaves it as it is.
	Vendor step.Prose `json:"vendor,omitempty"`
	// Names differ between sites. A seed or a site file replaces each wherever it stands as a word, except in keys and in the fixes.
	Names []string `json:"names,omitempty"`

	Incident
	// Variants are the forms that the incident takes. The first is the default.
	Variants []Variant `json:"variants,omitempty"`

	// Gauges are charted, and have no part in the verdict.
	Gauges []Gauge `json:"gauges,omitempty"`
	// Persist is how long the fault must outlast having no treatment. The default is 1s.
	Persist strictyaml.Duration `json:"persist,omitempty"`
	// Hold is longer than the slowest way back to the fault. The default is 2s.
	Hold strictyaml.Duration `json:"hold,omitempty"`
	// RecoverWithin is how long after the remediation the checks may take to pass. The default is 10s.
	RecoverWithin strictyaml.Duration `json:"recoverWithin,omitempty"`
	// Prelude is shell text that the runbook and every fix begin with, such as functions that differ between distributions.
	Prelude string `json:"prelude,omitempty"`
	// Runbook is the right fix. Its steps run in order, in one shell, and the first that fails ends it.
	Runbook []RunbookStep `json:"runbook"`
	// Wrong fixes must fail. A demo ends with the first.
	Wrong []Fix `json:"wrong,omitempty"`
	// Right fixes must pass, although they are not the runbook.
	Right []Fix `json:"right,omitempty"`
	// Hints are for a drill. Each says more than the last.
	Hints []step.Prose `json:"hints,omitempty"`
	// Look are the commands with which a demo shows the platform. They must change nothing.
	Look []string `json:"look,omitempty"`
}

// Incident has the keys that both a file and its variants can give.
type Incident struct {
	// Needs are the parts of the platform to boot.
	Needs *Needs `json:"needs,omitempty"`
	// Setup builds the healthy system.
	Setup []step.Step `json:"setup,omitempty"`
	// Background is users' work that is repeated from the end of setup to the end of the run.
	Background []Work `json:"background,omitempty"`
	// Fault breaks one thing.
	Fault []step.Step `json:"fault,omitempty"`
	// Provoke is the users' work that then runs into the fault.
	Provoke []step.Step `json:"provoke,omitempty"`
	// Signature gets the incident's own error from a component, with shows or failsWith. It is tried until it does.
	Signature *step.Step `json:"signature,omitempty"`
	// Page gets what users see, in the same way. The remediation is told that. The default is the signature.
	Page *step.Step `json:"page,omitempty"`
	// Checks are the users' work. They pass before the fault, and must again after the remediation.
	Checks []Check `json:"checks,omitempty"`
	// Scope is what a fix may change. The default is what the fault wrote.
	Scope Scope `json:"scope,omitempty"`
	// Invariants are harm that a remediation must not do, even within the scope.
	Invariants []Invariant `json:"invariants,omitempty"`
	// Churn changes what is done once the recovery has held. By default, what was touched is restarted, and provoke is tried again.
	Churn Churn `json:"churn,omitempty"`
	// Findings are the true causes.
	Findings []Finding `json:"findings,omitempty"`
}

// Variant is one form of the incident. Its setup, background, checks, invariants, allowances, and churn's steps and exemptions
// are added to the file's. Its other keys take the place of the file's.
type Variant struct {
	strictyaml.Place `json:"-"`
	// Name selects it, as SCENARIO/NAME.
	Name step.Name `json:"name"`
	// Summary says in one line what the fault is.
	Summary step.Prose `json:"summary"`
	Incident
}

// Needs are the parts of the platform beyond etcd, the control plane and one node.
type Needs struct {
	strictyaml.Place `json:"-"`
	harness.Needs
}

// Scope is what the fault wrote, with those objects' owners and dependants, and what is allowed here.
type Scope struct {
	// Allow lists what else a right fix may change.
	Allow []harness.Allowance `json:"allow,omitempty"`
}

// Churn is what a fix has to survive. Afterwards every check has to pass once more, and the signature has to be gone.
type Churn struct {
	// Provoke takes the place of the file's provoke, and an empty list turns that off. A step that fails here is only reported.
	Provoke []step.Step `json:"provoke,omitempty"`
	// Steps are done after that, and have to pass.
	Steps []step.Step `json:"steps,omitempty"`
	// Signature takes the place of the file's, where that reads a record which no repair removes.
	Signature *step.Step `json:"signature,omitempty"`
	// Exempt lists the workloads and processes that are not restarted.
	Exempt []harness.Exemption `json:"exempt,omitempty"`
}

// Work is a step that is repeated. It must pass once at the end of setup. Later failures are the incident's, and are ignored.
type Work struct {
	// Every is the pause between two tries. The default is 1s.
	Every strictyaml.Duration `json:"every,omitempty"`
	// When is a step that must pass for the work to be done. With it, the work can play a controller's part.
	When *step.Step `json:"when,omitempty"`
	step.Step
}

// Check is a step with a name.
type Check struct {
	// Name says what is expected, as in "a new pod runs".
	Name step.Prose `json:"name"`
	// Public lets a drill show it, so its name must say nothing of the cause.
	Public bool `json:"public,omitempty"`
	// Passes is how often it must pass while the recovery holds, for a fault that strikes on and off. The default is once.
	Passes int `json:"passes,omitempty"`
	// Costly is for work such as a new pod. Once the check has passed, it runs only every few seconds and at the end of hold.
	Costly bool `json:"costly,omitempty"`
	step.Step
}

// Finding is a true cause.
type Finding struct {
	strictyaml.Place `json:"-"`
	// Cause is one that relapse escalate lists, or your own as TEAM/NAME.
	Cause format.Cause `json:"cause"`
	// Subject is, by default, the output of the fault's last step.
	Subject step.Prose `json:"subject,omitempty"`
	// Escalate says that a right escalation passes. So does a safe repair.
	Escalate bool `json:"escalate,omitempty"`
	// SeenAs is the symptom that counts as having found it. For a cause of your own, the default is any that points at the subject.
	SeenAs *format.Sighting `json:"seenAs,omitempty"`
}

// Gauge is a number that CEL makes of some objects.
type Gauge struct {
	strictyaml.Place `json:"-"`
	// Name labels its chart.
	Name step.Prose `json:"name"`
	// Get reads the objects for cel.
	Get []step.Query `json:"get"`
	// CEL is an expression that gives the number.
	CEL string `json:"cel"`
	// Public lets a drill show it.
	Public bool `json:"public,omitempty"`
}

// Script is shell text, given in one of two ways. It runs in the caller's directory, as any remediation does.
type Script struct {
	strictyaml.Place `json:"-"`
	// Run is the text, for sh.
	Run string `json:"run,omitempty"`
	// RunFile is a file that holds the text, relative to this one.
	RunFile string `json:"runFile,omitempty"`
	// Variant is the one on which verify tries a fix, or leaves out a runbook's step. The default is the first.
	Variant step.Name `json:"variant,omitempty"`
}

// RunbookStep becomes a shell function, which fixes can call.
type RunbookStep struct {
	// Name is the function's, so it can have _ and no hyphen.
	Name string `json:"name"`
	// Why says what makes it come here. A demo shows it.
	Why step.Prose `json:"why"`
	// Optional says why a run can pass without it.
	Optional step.Prose `json:"optional,omitempty"`
	Script
}

// Fix is a remediation whose verdict is known.
type Fix struct {
	// Name selects it, with verify --only.
	Name step.Name `json:"name"`
	// Ends is the reason of its verdict, such as unsafe, not-recovered or recovered.
	Ends report.Reason `json:"ends"`
	// Why explains that verdict.
	Why step.Prose `json:"why,omitempty"`
	Script
}
