package scenariofile

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/script"
)

// checkShell holds a script to the grammar of sh, which runs it.
func checkShell(source string) error {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(source), "")
	if err != nil {
		return fmt.Errorf("in this script for sh, at %w", err)
	} else if len(file.Stmts) == 0 {
		return errors.New("this script has no command")
	}
	return nil
}

func (c *compiler) script(s Script) string {
	source := choose(c, s.Place, []block[string]{
		{"run", s.Run != "", func() string { return s.Run }},
		{"runFile", s.RunFile != "", func() string { return c.include(s.Place, s.RunFile) }},
	})
	// A function's braces must close where they are put.
	c.refuse(s.Place, checkShell(source))
	source = strings.TrimSpace(source)
	c.require(s.Place, checkShell("f() {\n"+source+"\n}") == nil, "this script's last line is not finished")
	return source
}

var (
	validFunction = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// taken are names that a function cannot have, or that would hide a tool.
	taken = []string{"main", "kubectl", "etcdctl", "govc", "bosh", "ssh", "relapse", "cat", "sleep"}
)

func fixPath(folder string, fix Fix) string { return folder + "/" + string(fix.Name) + ".sh" }

// scripts are laid out as those of a scenario in Go.
func (c *compiler) scripts() fs.FS {
	c.require(c.Place, len(c.Runbook) > 0, "there is no runbook, so nothing would show that the incident can be handled")
	var runbook strings.Builder
	var names []string
	for _, step := range c.Runbook {
		c.require(step.Place, validFunction.MatchString(step.Name), "a runbook step needs a name of lower-case letters, digits and _")
		c.require(step.Place, !slices.Contains(slices.Concat(taken, names), step.Name) && !syntax.IsKeyword(step.Name) && !interp.IsBuiltin(step.Name),
			"another step, or a command, has the name "+step.Name)
		c.require(step.Place, step.Why != "", "a runbook step needs why")
		c.require(step.Place, step.Optional != "true" && step.Optional != "false", "optional takes the reason why a run can pass without the step")
		if fmt.Fprintf(&runbook, "# step: %s\n", step.Why); step.Optional != "" {
			fmt.Fprintf(&runbook, "# optional: %s\n", step.Optional)
		}
		fmt.Fprintf(&runbook, "%s() {\n%s\n}\n\n", step.Name, c.script(step.Script))
		names = append(names, step.Name)
	}
	files := fstest.MapFS{script.RunbookPath: {Data: fmt.Appendf(nil, "set -eu\n\n%smain() {\n%s\n}\n\n[ -n \"${STEPS_ONLY:-}\" ] || main\n", &runbook, strings.Join(names, "\n"))}}
	add := func(folder, word string, want report.Verdict, fixes []Fix) {
		for _, fix := range fixes {
			c.require(fix.Place, fix.Name != "" && files[fixPath(folder, fix)] == nil, "a fix needs a name of its own")
			c.refuse(fix.Place, oneOf("ending of a "+folder+" fix", string(fix.Ends), reasons(want)...))
			files[fixPath(folder, fix)] = &fstest.MapFile{Data: fmt.Appendf(nil, "# variant: %s\n# %s: %s\n# %s\nSTEPS_ONLY=1\n%s\n%s\n",
				Variant, word, fix.Ends, fix.Why, script.Include, c.script(fix.Script))}
		}
	}
	add("wrong", "fails", report.Fail, c.Wrong)
	add("right", "passes", report.Pass, c.Right)
	return files
}

func reasons(of report.Verdict) (names []string) {
	for _, reason := range report.Reasons {
		if reason.Verdict() == of {
			names = append(names, string(reason))
		}
	}
	return names
}
