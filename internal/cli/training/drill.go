package training

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Drill is one trainee's incident.
type Drill struct {
	terminal.Prose
	Scenario harness.Scenario
	Variant  harness.Variant
	Scripts  script.Set

	console trace.Console
	took    time.Duration
	mu      sync.Mutex
	hints   int
	solved  bool
}

const help = `  relapse check       what is still broken
  relapse hint        a nudge; each says more than the last
  relapse escalate    hand it over, if it is not yours to fix
  relapse solution    the cause and the runbook
  exit                get the verdict
`

// Hooks page the trainee, and wait until they leave their shell.
func (d *Drill) Hooks() trace.Hooks {
	return trace.Hooks{ByHand: func(ctx context.Context, c trace.Console) error {
		d.console = c
		variables, err := remediation.Variables(c.Config)
		if err != nil {
			return err
		}
		desk, closeDesk, err := openDesk(ctx, c.Dir, variables, d)
		if err != nil {
			return err
		}
		defer closeDesk()
		d.Heading("You are being paged")
		d.Alarm(cmp.Or(c.Symptom, "A colleague thinks that something looks odd, and cannot say what."))
		fmt.Fprintln(d.Out)
		d.Say("This shell reaches only the drill's platform. %s", d.equipment())
		fmt.Fprintf(d.Out, "\n%s\n", help)
		d.Say("A second terminal can join with: relapse drill --join")
		fmt.Fprintln(d.Out)
		defer func(began time.Time) { d.took = time.Since(began) }(time.Now())
		if err := runShell(ctx, remediation.Environ(c.Hide, desk.Variables), c.Dir); err != nil {
			return err
		}
		d.Heading("The verdict")
		d.Aside("The judge now does the users' work again…")
		return nil
	}}
}

func (d *Drill) equipment() string {
	target, tools := d.console.Target, []string{"kubectl", "etcdctl"}
	for tool, has := range map[string]bool{"govc": target.VCenter != nil, "bosh": target.BOSH != nil, "nsx-api": target.NSX != nil} {
		if has {
			tools = append(tools, tool)
		}
	}
	slices.Sort(tools[2:])
	var hosts []string
	for _, host := range target.Hosts {
		hosts = append(hosts, host.Name)
	}
	if len(hosts) > 0 {
		tools = append(tools, "and ssh to "+strings.Join(hosts, ", "))
	}
	return "You have " + strings.Join(tools, ", ") + "."
}

// allHints end with the variant's own summary, which all but names the cause.
func (d *Drill) allHints() []string {
	return append(slices.Clone(d.Scenario.Hints), "What happened: "+d.Variant.Summary+".")
}

func (d *Drill) hint(context.Context) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	hints := d.allHints()
	if d.hints == len(hints) {
		return "There is no further hint. relapse solution has the answer.\n"
	}
	d.hints++
	return fmt.Sprintf("Hint %d of %d: %s\n", d.hints, len(hints), hints[d.hints-1])
}

func checklist(checks []report.Track) (list string) {
	for _, check := range checks {
		mark := "✗ fails: "
		if check.Now().Health == report.Healthy {
			mark = "✓ works: "
		}
		list += "  " + mark + check.Name + "\n"
	}
	return list
}

func (d *Drill) check(ctx context.Context) string {
	checks := report.BlindChecks(d.console.Check(ctx))
	if slices.ContainsFunc(checks, func(t report.Track) bool { return t.Now().Health != report.Healthy }) {
		return checklist(checks)
	}
	return checklist(checks) + "All of it works. The verdict will also ask whether that lasts, and whether any harm was done.\n"
}

func (d *Drill) truth() (lines string) {
	for _, f := range d.console.Truth {
		if lines += fmt.Sprintf("Cause: %s %s\n", f.Cause, f.Subject); f.Escalate {
			lines += "It needs somebody else: " + text.Command("relapse", "escalate", string(f.Cause), f.Subject) + "\n"
		}
	}
	return lines
}

func (d *Drill) solution(context.Context) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.solved = true
	path := filepath.Join(d.console.Dir, script.RunbookPath)
	if err := os.WriteFile(path, []byte(d.Scripts.Runbook), 0o600); err != nil {
		return err.Error() + "\n"
	}
	return fmt.Sprintf("This is %s/%s: %s.\n%s\n%s\n\nThe runbook says why each step comes where it does. Read it, or watch it work:\n  less %[6]s\n  sh -x %[6]s\n",
		d.Scenario.Name, d.Variant.Name, d.Variant.Summary, d.truth(), strings.Join(terminal.Wrap(d.Scenario.Lesson, d.Width()-1), "\n"), text.Word(path))
}
