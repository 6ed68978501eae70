package harness

import (
	"fmt"
	"strings"
)

// Fixes are the remediations whose verdicts are known, with which a scenario is verified and taught.
type Fixes struct {
	// Runbook is the right fix, as a shell script. If it has steps, each is a function, and main calls them unless STEPS_ONLY is set.
	Runbook string
	Steps   []RunbookStep
	// Others are the wrong fixes, and then the right ones.
	Others []Fix
}

// RunbookStep is a shell function of the runbook.
type RunbookStep struct {
	Name string
	// Why says what makes it come here. A step without one is only a helper, which no demo shows and verify never drops.
	Why string
	// Variant is one that takes the step. It is empty for the default.
	Variant string
	// Optional says why a run can pass without the step.
	Optional string
	// Script is the function's body.
	Script string
}

// Fix is a remediation other than the runbook.
type Fix struct {
	// Name is wrong/NAME.sh or right/NAME.sh.
	Name string
	// Variant is the one on which it is tried. It is empty for the default.
	Variant string
	// Distribution, if set, is the only one on which it is tried.
	Distribution Distribution
	// Ends is the reason of its verdict, and Why explains that.
	Ends Reason
	Why  string
	// Script is whole. It reads no file, whose path would name the scenario.
	Script string
}

// NewFixes has the runbook that runs these steps in order, and stops at an error.
func NewFixes(steps ...RunbookStep) (f Fixes) {
	var functions, calls strings.Builder
	for _, step := range steps {
		if step.Why != "" {
			f.Steps = append(f.Steps, step)
			fmt.Fprintf(&functions, "# %s\n", step.Why)
		}
		functions.WriteString(step.function() + "\n")
		calls.WriteString(step.Name + "\n")
	}
	f.Runbook = fmt.Sprintf("set -eu\n\n%smain() {\n%s}\n\n[ -n \"${STEPS_ONLY:-}\" ] || main\n", &functions, &calls)
	return f
}

func (s RunbookStep) function() string { return s.Name + "() {\n" + s.Script + "\n}\n" }

// Calling lets a script call the runbook's steps, or all of them as main.
func (f Fixes) Calling(script string) string {
	return "STEPS_ONLY=1\n" + f.Runbook + "\n" + script + "\n"
}

// Replacing is the runbook with these steps in place of its own of the same names.
func (f Fixes) Replacing(steps ...RunbookStep) string {
	var functions strings.Builder
	for _, step := range steps {
		functions.WriteString(step.function())
	}
	return f.Calling(functions.String() + "main")
}
