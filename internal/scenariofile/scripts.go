package scenariofile

import (
	"cmp"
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
	"github.com/relapse-harness/relapse/internal/scenariofile/step"
)

var (
	validFunction = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// reserved are names that a function cannot have, or that would hide a tool.
	reserved = []string{"main", "kubectl", "etcdctl", "govc", "bosh", "ssh", "relapse", "cat", "sleep"}
)

// lazyFS makes its files when the first is opened.
type lazyFS struct{ files func() (fs.FS, error) }

func (l *lazyFS) Open(name string) (fs.File, error) {
	files, err := l.files()
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return files.Open(name)
}

// scripts are laid out as those of a scenario in Go. They keep the published names.
func (src *source) scripts() (fs.FS, error) {
	c := src.compiler(src.published, unchanged)
	files := fstest.MapFS{script.RunbookPath: {Data: []byte(c.runbook())}}
	c.addFixes(files, "wrong", report.Fail, c.file.Wrong)
	c.addFixes(files, "right", report.Pass, c.file.Right)
	return files, c.Err
}

func (c compiler) script(s Script) string {
	source := choose(c, s.Place, []choice[string]{
		{"run", s.Run != "", func() string { return s.Run }},
		{"runFile", s.RunFile != "", func() string { return c.Include(s.Place, s.RunFile) }},
	})
	c.Refuse(s.Place, step.CheckShell(source))
	source = strings.TrimSpace(source)
	// A function's braces must close where they are put.
	c.Require(s.Place, step.CheckShell("f() {\n"+source+"\n}") == nil, "this script's last line is not finished")
	if s.Variant != "" {
		c.Refuse(s.Place, step.OneOf("variant", string(s.Variant), c.file.variantNames()...))
	}
	return source
}

func (c compiler) runbook() string {
	c.Require(c.file.Place, len(c.file.Runbook) > 0, "there is no runbook, so nothing would show that the incident can be handled")
	var out strings.Builder
	out.WriteString("set -eu\n\n")
	var names []string
	for _, s := range c.file.Runbook {
		taken := slices.Contains(reserved, s.Name) || slices.Contains(names, s.Name) || syntax.IsKeyword(s.Name) || interp.IsBuiltin(s.Name)
		c.Require(s.Place, validFunction.MatchString(s.Name), "a runbook step needs a name of lower-case letters, digits and _")
		c.Require(s.Place, !taken, "another step, or a command, has the name "+s.Name)
		c.Require(s.Place, s.Why != "", "a runbook step needs why")
		c.Require(s.Place, s.Optional != "true" && s.Optional != "false", "optional takes the reason why a run can pass without the step")
		fmt.Fprintf(&out, "# step: %s\n", s.Why)
		if s.Variant != "" {
			fmt.Fprintf(&out, "# on: %s\n", s.Variant)
		}
		if s.Optional != "" {
			fmt.Fprintf(&out, "# optional: %s\n", s.Optional)
		}
		fmt.Fprintf(&out, "%s() {\n%s\n}\n\n", s.Name, c.script(s.Script))
		names = append(names, s.Name)
	}
	fmt.Fprintf(&out, "main() {\n%s\n}\n\n[ -n \"${STEPS_ONLY:-}\" ] || main\n", strings.Join(names, "\n"))
	return out.String()
}

func fixPath(folder string, fix Fix) string { return folder + "/" + string(fix.Name) + ".sh" }

func (c compiler) addFixes(files fstest.MapFS, folder string, verdict report.Verdict, fixes []Fix) {
	header := "fails"
	if verdict == report.Pass {
		header = "passes"
	}
	for _, fix := range fixes {
		path := fixPath(folder, fix)
		c.Require(fix.Place, fix.Name != "" && files[path] == nil, "a fix needs a name of its own")
		c.Refuse(fix.Place, step.OneOf("ending of a "+folder+" fix", string(fix.Ends), reasons(verdict)...))
		variant := cmp.Or(string(fix.Variant), c.file.variantNames()[0])
		content := fmt.Appendf(nil, "# variant: %s\n# %s: %s\n# %s\nSTEPS_ONLY=1\n%s\n%s\n",
			variant, header, fix.Ends, fix.Why, script.Include, c.script(fix.Script))
		files[path] = &fstest.MapFile{Data: content}
	}
}

func reasons(of report.Verdict) (names []string) {
	for _, reason := range report.Reasons {
		if reason.Verdict() == of {
			names = append(names, string(reason))
		}
	}
	return names
}
