package scenariofile

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

var (
	validFunction = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// reserved are names that a function cannot have, or that would hide a tool.
	reserved = []string{"main", "kubectl", "etcdctl", "govc", "bosh", "ssh", "relapse", "cat", "sleep"}
)

// fixes keep the published names. They are not checked, so that listing the built-in scenarios parses no shell.
func (src *source) fixes() harness.Fixes {
	text := func(s Script) string { return strings.TrimSpace(s.Run + src.included[s.RunFile]) }
	var steps []harness.RunbookStep
	for _, s := range src.published.Runbook {
		steps = append(steps, harness.RunbookStep{
			Name: s.Name, Why: string(s.Why), Variant: string(s.Variant), Optional: string(s.Optional), Script: text(s.Script),
		})
	}
	fixes := harness.NewFixes(steps...)
	if prelude := strings.TrimSpace(src.published.Prelude); prelude != "" {
		fixes.Runbook = "set -eu\n\n" + prelude + strings.TrimPrefix(fixes.Runbook, "set -eu")
	}
	byName := func(a, b Fix) int { return strings.Compare(fixName("", a), fixName("", b)) }
	add := func(folder string, written []Fix) {
		for _, fix := range slices.SortedFunc(slices.Values(written), byName) {
			fixes.Others = append(fixes.Others, harness.Fix{
				Name: fixName(folder, fix), Variant: string(fix.Variant), Ends: fix.Ends, Why: string(fix.Why),
				Script: fixes.Calling(text(fix.Script)),
			})
		}
	}
	add("wrong", src.published.Wrong)
	add("right", src.published.Right)
	return fixes
}

func fixName(folder string, fix Fix) string { return folder + "/" + string(fix.Name) + ".sh" }

func (c compiler) checkScript(s Script) {
	source, given := s.Run, []string{s.Run, s.RunFile}
	if c.OnlyKey(s.Place, []string{"run", "runFile"}, func(i int) bool { return given[i] != "" }) == "runFile" {
		source = c.Include(s.Place, s.RunFile)
	}
	c.Refuse(s.Place, step.CheckShell(source))
	// A function's braces must close where they are put.
	c.Require(s.Place, step.CheckShell("f() {\n"+strings.TrimSpace(source)+"\n}") == nil, "this script's last line is not finished")
	if s.Variant != "" {
		c.Refuse(s.Place, step.OneOf("variant", string(s.Variant), c.file.variantNames()...))
	}
}

func (c compiler) checkRunbook() {
	c.Require(c.file.Place, len(c.file.Runbook) > 0, "there is no runbook, so nothing would show that the incident can be handled")
	if c.file.Prelude != "" {
		c.Refuse(c.file.Place, step.CheckShell(c.file.Prelude))
	}
	taken := slices.Clone(reserved)
	for _, s := range c.file.Runbook {
		free := !slices.Contains(taken, s.Name) && !syntax.IsKeyword(s.Name) && !interp.IsBuiltin(s.Name)
		c.Require(s.Place, validFunction.MatchString(s.Name), "a runbook step needs a name of lower-case letters, digits and _")
		c.Require(s.Place, free, "another step, or a command, has the name "+s.Name)
		c.Require(s.Place, s.Why != "", "a runbook step needs why")
		c.Require(s.Place, s.Optional != "true" && s.Optional != "false", "optional takes the reason why a run can pass without the step")
		c.checkScript(s.Script)
		taken = append(taken, s.Name)
	}
}

func (c compiler) checkFixes(kind string, verdict report.Verdict, fixes []Fix) {
	endings := slices.DeleteFunc(slices.Clone(report.Reasons), func(r report.Reason) bool { return r.Verdict() != verdict })
	for i, fix := range fixes {
		repeated := slices.ContainsFunc(fixes[:i], func(other Fix) bool { return other.Name == fix.Name })
		c.Require(fix.Place, fix.Name != "" && !repeated, "a fix needs a name of its own")
		c.Refuse(fix.Place, step.OneOf("ending of a "+kind+" fix", string(fix.Ends), plain(endings)...))
		c.checkScript(fix.Script)
	}
}
