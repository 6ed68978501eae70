package training

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Drill is one trainee's incident.
type Drill struct {
	terminal.Prose
	Scenario harness.Scenario
	Variant  harness.Variant
	Fixes    harness.Fixes

	console harness.Console
	took    time.Duration

	// mu guards what the commands of several shells can change at once.
	mu          sync.Mutex
	hintsUsed   int
	sawSolution bool
}

const (
	commandsHelp = `  relapse check                     see what works and what is still broken
  relapse hint                      get a hint; each one says more than the last
  relapse finding CAUSE SUBJECT     say what you think is wrong (optional)
  relapse escalate CAUSE SUBJECT    hand the incident over, if it is not yours to fix
  relapse solution                  see the cause and the runbook
`
	exitHelp = `  exit                              finish, and get your verdict
`
	subjectHelp = "CAUSE is the kind of fault, and SUBJECT is the name of the thing that has it. " +
		"Type relapse finding by itself to list the causes, each with what its subject must be."
)

// Turn makes a job the trainee's run: it pages them, and waits until they leave their shell.
func (d *Drill) Turn(j batch.Job) batch.Job {
	j.Secret, j.Annotate = true, d.annotate
	j.Hooks.ByHand, j.Hooks.Trainee = d.takeTurn, true
	j.Introduce = func(context.Context) { d.Say("Setting up a platform, and breaking it…") }
	return j
}

// Comparison makes a job the runbook's run on the same incident.
func (d *Drill) Comparison(j batch.Job) batch.Job {
	j.AfterSecret = true
	j.Introduce = func(context.Context) {
		fmt.Fprintln(d.Out)
		d.Say("That was your verdict. For the debrief, the runbook now gets the same incident on a new platform…")
	}
	return j
}

func (d *Drill) takeTurn(ctx context.Context, c harness.Console) error {
	d.console = c
	shell := c.Config
	shell.Isolation.NoFolder = true
	shell.Isolation.Read = slices.Concat(shell.Isolation.Read, []string{userShell()}, remediation.OwnTools())
	conn, stop, err := d.serve(ctx, shell)
	if err != nil {
		return fmt.Errorf("serve the drill's commands: %w", err)
	}
	defer stop()
	d.page(shell.Isolation.Mode)
	began := time.Now()
	err = runShell(ctx, conn.Shell)
	d.took = time.Since(began)
	if err != nil {
		return err
	}
	d.Heading("Your verdict")
	d.Aside("The judge now does the users' work again, and looks for harm…")
	return nil
}

// protection says what each mode keeps from the trainee's shell.
var protection = map[remediation.Mode]string{
	remediation.Isolated:      "This shell is isolated: it cannot reach your files, your network or any real cluster.",
	remediation.IsolatedFiles: "This shell cannot reach your files, but it has your network.",
	remediation.Confined:      "This shell cannot reach your network or any real cluster, and writes only here and to temporary folders.",
	remediation.Unconfined:    "These tools point at the drill's platform. The shell is NOT isolated, so take care: it can reach all that you can.",
}

func (d *Drill) page(mode remediation.Mode) {
	d.Heading("You are being paged")
	d.Alarm(cmp.Or(d.console.Page, "A colleague thinks that something looks odd, and cannot say what."))
	fmt.Fprintln(d.Out)
	d.Say("Find the cause and fix it, without breaking anything else. %s", equipment(d.console.Target))
	d.Say("%s", protection[mode])
	fmt.Fprintf(d.Out, "\n%s%s\n", commandsHelp, exitHelp)
	d.Say(subjectHelp)
	d.Say("A second terminal can join with: relapse drill --join")
	fmt.Fprintln(d.Out)
}

func equipment(target format.Target) string {
	tools := []string{"kubectl", "etcdctl"}
	if target.BOSH != nil {
		tools = append(tools, "bosh")
	}
	if target.VCenter != nil {
		tools = append(tools, "govc")
	}
	if target.NSX != nil {
		tools = append(tools, "nsx-api")
	}
	var hosts []string
	for _, host := range target.Hosts {
		hosts = append(hosts, host.Name)
	}
	if len(hosts) > 0 {
		tools = append(tools, "ssh to "+strings.Join(hosts, ", "))
	}
	last := len(tools) - 1
	return "You have " + strings.Join(tools[:last], ", ") + " and " + tools[last] + "."
}

func (d *Drill) annotate(run *report.Run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A drill that never reached its prompt has nothing to debrief.
	if d.took == 0 {
		return
	}
	run.Drill = &report.Drill{
		Seconds: report.Seconds(d.took), HintsUsed: d.hintsUsed, Hints: len(d.hints()), SawSolution: d.sawSolution, Causes: d.console.Truth,
	}
}
