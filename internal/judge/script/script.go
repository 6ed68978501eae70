// Package script reads a scenario's shell scripts: its runbook, and the fixes whose verdicts are known.
package script

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// RunbookPath is where a scenario keeps its runbook.
const RunbookPath = "runbook.sh"

// Include is the line with which a fix borrows the runbook's steps.
const Include = `. "$(dirname "$0")/../runbook.sh"`

// Set is all the scripts of one scenario.
type Set struct {
	Runbook string
	Steps   []Step
	// Fixes are wrong/*.sh and then right/*.sh.
	Fixes []Fix
}

// Step is a function of the runbook that has a "# step:" comment.
type Step struct {
	Name, Why string
	// Variant is one that takes the step, from "# on:". The default variant if there is none.
	Variant string
	// Optional, from "# optional:", says why a run can pass without the step.
	Optional string
	// Source is its body, which begins at offset in the runbook.
	Source string
	offset int
}

// Fix is a script whose header says where it is run, and how that must end.
type Fix struct {
	Path, Variant string
	Reason        report.Reason
	// Why is the comment after the header.
	Why string
	// Command needs no file, whose path would name the scenario.
	Command string
}

var (
	header  = regexp.MustCompile(`(?m)^# variant: (\S+)\n# (?:fails|passes): (\S+)\n((?:#.*\n)*)`)
	include = regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(Include) + `$`)
)

// Read parses them.
func Read(s harness.Scenario) (set Set, err error) {
	if s.Scripts == nil {
		return set, fmt.Errorf("%s has no Scripts, and so no %s", s.Name, RunbookPath)
	}
	runbook, err := fs.ReadFile(s.Scripts, RunbookPath)
	if err != nil {
		return set, err
	}
	set.Runbook = string(runbook)
	set.Steps, err = steps(s, set.Runbook)
	if err != nil {
		return set, fmt.Errorf("%s: %s: %w", s.Name, RunbookPath, err)
	}
	for _, folder := range []string{"wrong", "right"} {
		paths, err := fs.Glob(s.Scripts, folder+"/*.sh")
		if err != nil {
			return set, err
		}
		for _, path := range paths {
			fix, err := readFix(s, path, set.Runbook)
			if err != nil {
				return set, fmt.Errorf("%s: %s: %w", s.Name, path, err)
			}
			set.Fixes = append(set.Fixes, fix)
		}
	}
	return set, nil
}

func readFix(s harness.Scenario, file, runbook string) (Fix, error) {
	source, err := fs.ReadFile(s.Scripts, file)
	if err != nil {
		return Fix{}, err
	}
	want, word := report.Fail, "fails"
	if path.Dir(file) == "right" {
		want, word = report.Pass, "passes"
	}
	declared := header.FindStringSubmatch(string(source))
	if declared == nil || report.Reason(declared[2]).Fits(want) != nil {
		return Fix{}, fmt.Errorf("it must declare '# variant: NAME' and then '# %s: REASON'", word)
	}
	_, err = s.Variant(declared[1])
	return Fix{
		Path: file, Variant: declared[1], Reason: report.Reason(declared[2]),
		Why:     strings.Join(strings.Fields(strings.ReplaceAll(declared[3], "#", "")), " "),
		Command: include.ReplaceAllLiteralString(header.ReplaceAllLiteralString(string(source), ""), runbook),
	}, err
}

func steps(s harness.Scenario, runbook string) (found []Step, err error) {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(runbook), "")
	if err != nil {
		return nil, err
	}
	for _, statement := range file.Stmts {
		function, ok := statement.Cmd.(*syntax.FuncDecl)
		if !ok {
			continue
		}
		step := Step{Name: function.Name.Value, offset: int(function.Body.Pos().Offset()) + 1}
		step.Source = strings.Trim(runbook[step.offset:function.Body.End().Offset()-1], " \t\n;")
		for _, comment := range statement.Comments {
			switch key, value, _ := strings.Cut(strings.TrimSpace(comment.Text), ": "); key {
			case "step":
				step.Why = value
			case "on":
				step.Variant = value
			case "optional":
				step.Optional = value
			}
		}
		variant, err := s.Variant(step.Variant)
		if err != nil {
			return nil, err
		}
		step.Variant = variant.Name
		if step.Why != "" {
			found = append(found, step)
		}
	}
	return found, nil
}

// Announcing is the runbook with a command at the start of each step. The format takes the step's name.
func (s Set) Announcing(format string) string {
	runbook := s.Runbook
	for _, step := range slices.Backward(s.Steps) {
		runbook = runbook[:step.offset] + " " + fmt.Sprintf(format, step.Name) + runbook[step.offset:]
	}
	return runbook
}

// Without is the runbook with one step left out. A step may be a filter, so its stand-in passes its input on.
func (s Set) Without(step Step) string {
	return "STEPS_ONLY=1\n" + s.Runbook + "\n" + step.Name + "() { cat; }\nmain\n"
}
