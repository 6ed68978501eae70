package bosh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

var subcommands = strings.Fields(
	"deployments env errands instances logs manifest recreate restart run-errand scp ssh start stop task tasks vms")

// otherSubcommands are the real CLI's: https://bosh.io/docs/cli-v2/.
var otherSubcommands = strings.Fields(`alias-env attach-disk cancel-task cancel-tasks cck clean-up cloud-check cloud-config config configs
	delete-deployment delete-disk delete-vm deploy deployment disks environment environments event events ignore int interpolate locks
	log-in log-out login logout orphaned-vms releases runtime-config snapshots stemcells take-snapshot unignore update-cloud-config
	update-resurrection upload-release upload-stemcell variables`)

// cli is the director's side of the bosh command.
func (d *Deployment) cli(ctx context.Context, c *hosts.Call) error {
	flags := c.Flags()
	flags.ParseErrorsAllowlist.UnknownFlags = true
	deployment := flags.StringP("deployment", "d", d.Name, "deployment name")
	flags.StringP("environment", "e", "", "director name")
	flags.BoolP("non-interactive", "n", false, "ask nothing")
	// An unknown flag would take the next argument for its value.
	for _, name := range []string{"fix", "force", "hard", "soft", "skip-drain", "no-converge", "converge", "tty", "no-color", "vitals"} {
		flags.Bool(name, false, "ignored")
	}
	flags.Bool("debug", false, "show the task's whole log")
	asJSON := flags.Bool("json", false, "print tables as JSON")
	processes := flags.BoolP("ps", "p", false, "list processes")
	details := flags.BoolP("details", "i", false, "show each instance's index")
	flags.StringP("recent", "r", "", "include finished tasks")
	flags.Lookup("recent").NoOptDefVal = "30"
	if err := flags.Parse(c.Args); err != nil {
		return err
	}
	if *deployment != d.Name {
		return fmt.Errorf("deployment '%s' doesn't exist; there is %s", *deployment, d.Name)
	}
	show := func(t table) error { return t.print(c, *asJSON) }
	switch verb := flags.Arg(0); verb {
	case "vms", "instances":
		return show(d.instanceTable(*processes, *details))
	case "deployments":
		return show(table{{"Name"}, {d.Name}})
	case "errands":
		return show(table{{"Name"}, {errandName}})
	case "env":
		return show(table{{"Name", "Post Deploy Scripts"}, {"p-bosh", strconv.FormatBool(d.Settings().PostDeploy)}})
	case "manifest":
		fmt.Fprintf(c.Stdout, "name: %s\nproperties:\n  external-hostname: %s\n", d.Name, d.Settings().ExternalHostname)
		return nil
	case "tasks":
		return show(d.taskTable(flags.Changed("recent")))
	case "task":
		return d.showTask(c, flags.Arg(1))
	case "run-errand":
		if flags.Arg(1) != errandName {
			return text.Unknown("errand", flags.Arg(1), []string{errandName})
		}
		c.Changed(verb, "errand", errandName)
		addon := d.Addon
		if c.ByOperator() {
			// The deadline is short so that the incident shows soon. A good repair on a busy machine must not miss it.
			addon.Deadline *= OperatorPatience
		}
		return d.run("run errand "+errandName, c.Stdout, func(t *task) error { return d.applyAddons(t, addon) })
	case "start", "stop", "restart", "recreate":
		return d.change(c, verb, flags.Arg(1))
	case "ssh", "scp", "logs":
		return fmt.Errorf("bosh %s is for your own machine, not for the director", verb)
	case "", "help":
		return errors.New("usage: bosh [-d DEPLOYMENT] " + strings.Join(subcommands, " | "))
	default:
		if slices.Contains(otherSubcommands, verb) {
			return c.NotModelled("bosh " + verb)
		}
		return text.Unknown("command", verb, subcommands)
	}
}

func (d *Deployment) change(c *hosts.Call, verb, slug string) error {
	var instances []*Instance
	for _, in := range slices.Concat(d.Masters, d.WorkerVMs) {
		if slug == "" || slug == in.Group || slug == in.Name || slices.Contains(in.Aliases, slug) {
			instances = append(instances, in)
		}
	}
	if len(instances) == 0 {
		return fmt.Errorf("instance '%s' doesn't exist", slug)
	}
	c.Changed(verb, "instance", slug)
	return d.run(strings.TrimSpace(verb+" "+d.Name+" "+slug), c.Stdout, func(t *task) error {
		switch verb {
		case "stop":
			return d.stop(t, instances)
		case "restart", "recreate":
			// The director takes one instance at a time.
			for _, in := range instances {
				if err := d.restart(t, in, verb == "recreate"); err != nil {
					return err
				}
			}
			return nil
		}
		err := d.start(t, instances)
		if err != nil {
			d.resume(instances)
		}
		return err
	})
}

func (d *Deployment) instanceTable(processes, details bool) table {
	t := table{{"Instance", "Process", "Process State", "Index", "IPs"}}
	for _, in := range slices.Concat(d.Masters, d.WorkerVMs) {
		t = append(t, []string{in.Group + "/" + in.ID, "-", in.state(), strconv.Itoa(in.Index), in.IP})
		for _, job := range in.Jobs {
			t = append(t, []string{"~", job.Name, job.State(), "-", "-"})
		}
	}
	for i, row := range t {
		if !details {
			t[i] = slices.Delete(row, 3, 4)
		}
	}
	if !processes {
		t = slices.DeleteFunc(t, func(row []string) bool { return row[0] == "~" })
		for i, row := range t {
			t[i] = slices.Delete(row, 1, 2)
		}
	}
	return t
}

func (d *Deployment) taskTable(finished bool) table {
	d.mu.Lock()
	defer d.mu.Unlock()
	rows := table{{"ID", "State", "Description"}}
	for _, t := range slices.Backward(d.tasks) {
		if finished || t.state == "processing" {
			rows = append(rows, []string{strconv.Itoa(t.id), t.state, t.description})
		}
	}
	return rows
}

func (d *Deployment) showTask(c *hosts.Call, id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range slices.Backward(d.tasks) {
		if id == "" || id == strconv.Itoa(t.id) {
			_, err := fmt.Fprint(c.Stdout, t.log)
			return err
		}
	}
	return fmt.Errorf("task '%s' not found", id)
}

// table has its headings in the first row.
type table [][]string

func (t table) print(c *hosts.Call, asJSON bool) error {
	if !asJSON {
		return c.Table(t...)
	}
	// The real CLI keys each cell by its heading.
	type jsonTable struct{ Rows []map[string]string }
	out := jsonTable{Rows: []map[string]string{}}
	for _, row := range t[1:] {
		cells := map[string]string{}
		for i, heading := range t[0] {
			cells[strings.ReplaceAll(strings.ToLower(heading), " ", "_")] = row[i]
		}
		out.Rows = append(out.Rows, cells)
	}
	return json.NewEncoder(c.Stdout).Encode(struct{ Tables []jsonTable }{[]jsonTable{out}})
}
