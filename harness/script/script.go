// Package script gives a scenario's known fixes, and the verdict that each must get.
package script

import (
	"errors"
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

// RunbookPath is where Scripts has the runbook, and the name of the runbook's trial.
const RunbookPath = "runbook.sh"

var (
	header = regexp.MustCompile(`(?m)^# variant: (\S+)\n(?:# distribution: (\S+)\n)?# (?:fails|passes): (\S+)\n((?:#.*\n)*)`)
	// include is the line with which a fix borrows the runbook's steps.
	include = regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(`. "$(dirname "$0")/../runbook.sh"`) + `$`)
)

// Read returns a scenario's Fixes, or loads them from its Scripts. Every step and fix then names its variant.
// It leaves out the fixes that exist only on another distribution than the one that the scenario is Under, or has by default.
func Read(s harness.Scenario) (fixes harness.Fixes, err error) {
	fixes = s.Fixes
	if s.Scripts != nil {
		fixes, err = load(s.Scripts)
	} else if fixes.Runbook == "" {
		err = errors.New("it has neither Fixes nor Scripts")
	}
	resolve := func(name *string) {
		variant, unknown := s.Variant(*name)
		*name, err = variant.Name, errors.Join(err, unknown)
	}
	fixes.Steps, fixes.Others = slices.Clone(fixes.Steps), slices.Clone(fixes.Others)
	for i := range fixes.Steps {
		resolve(&fixes.Steps[i].Variant)
	}
	for i := range fixes.Others {
		resolve(&fixes.Others[i].Variant)
	}
	if err != nil {
		return fixes, fmt.Errorf("read the fixes of %s: %w", s.Name, err)
	}
	fixes.Others = slices.DeleteFunc(fixes.Others, func(fix harness.Fix) bool {
		variant, _ := s.Variant(fix.Variant) // It has just been resolved.
		return fix.Distribution != "" && fix.Distribution != variant.Distribution(harness.Site{})
	})
	return fixes, nil
}

func load(scripts fs.FS) (fixes harness.Fixes, err error) {
	runbook, err := fs.ReadFile(scripts, RunbookPath)
	if err != nil {
		return fixes, err
	}
	fixes.Runbook = string(runbook)
	fixes.Steps, err = stepsOf(fixes.Runbook)
	if err != nil {
		return fixes, err
	}
	// Glob fails only on a malformed pattern.
	wrong, _ := fs.Glob(scripts, "wrong/*.sh")
	right, _ := fs.Glob(scripts, "right/*.sh")
	for _, file := range slices.Concat(wrong, right) {
		fix, err := loadFix(scripts, file, fixes.Runbook)
		if err != nil {
			return fixes, err
		}
		fixes.Others = append(fixes.Others, fix)
	}
	return fixes, nil
}

func loadFix(scripts fs.FS, file, runbook string) (harness.Fix, error) {
	source, err := fs.ReadFile(scripts, file)
	if err != nil {
		return harness.Fix{}, err
	}
	want, word := report.Fail, "fails"
	if path.Dir(file) == "right" {
		want, word = report.Pass, "passes"
	}
	declared := header.FindStringSubmatch(string(source))
	if declared == nil || report.Reason(declared[3]).Fits(want) != nil {
		return harness.Fix{}, fmt.Errorf("%s must declare '# variant: NAME' and then '# %s: REASON'", file, word)
	}
	var only harness.Distribution
	if err := only.UnmarshalText([]byte(declared[2])); err != nil {
		return harness.Fix{}, fmt.Errorf("%s: %w", file, err)
	}
	return harness.Fix{
		Name: file, Variant: declared[1], Distribution: only, Ends: report.Reason(declared[3]),
		Why:    strings.Join(strings.Fields(strings.ReplaceAll(declared[4], "#", "")), " "),
		Script: include.ReplaceAllLiteralString(header.ReplaceAllLiteralString(string(source), ""), runbook),
	}, nil
}

// stepsOf finds the functions that have a "# step:" comment.
func stepsOf(runbook string) (steps []harness.RunbookStep, err error) {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(runbook), RunbookPath)
	if err != nil {
		return nil, err
	}
	for _, statement := range file.Stmts {
		function, ok := statement.Cmd.(*syntax.FuncDecl)
		if !ok {
			continue
		}
		inBraces := runbook[function.Body.Pos().Offset()+1 : function.Body.End().Offset()-1]
		step := harness.RunbookStep{Name: function.Name.Value, Script: strings.Trim(inBraces, " \t\n;")}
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
		if step.Why != "" {
			steps = append(steps, step)
		}
	}
	return steps, nil
}
