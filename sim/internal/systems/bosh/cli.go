package bosh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const (
	// GlobalFlags are those that every subcommand takes.
	GlobalFlags = "-d -e -n --deployment --environment --non-interactive --json --no-color --tty "
	// changeFlags make no difference where no job has a drain script, every VM answers, and nothing has drifted from the manifest.
	changeFlags = "--converge --no-converge --fix --force --skip-drain --soft"
)

// subcommandFlags has the subcommands that the director serves, each with the flags that it takes besides the global ones.
var subcommandFlags = map[string]string{
	"vms": "--column", "instances": "--column -p --ps -i --details -f --failing", "deployments": "--column", "errands": "--column",
	"env": "", "manifest": "", "tasks": "--column -r --recent", "task": "--debug", "run-errand": "",
	"start": changeFlags, "stop": changeFlags, "restart": changeFlags, "recreate": changeFlags,
}

// Asks reports whether a subcommand asks before it acts, unless it is given -n.
func Asks(subcommand string) bool { return subcommandFlags[subcommand] == changeFlags }

// cli is the director's side of the bosh command.
func (d *Deployment) cli(ctx context.Context, c *hosts.Call) error {
	o := c.Options()
	deployment, unasked := o.String("-d --deployment", d.Name), o.Bool("-n --non-interactive")
	asJSON, forTerminal, columns := o.Bool("--json"), o.Bool("--tty"), o.List("--column")
	processes, details, failing := o.Bool("-p --ps"), o.Bool("-i --details"), o.Bool("-f --failing")
	recent := o.Optional("-r --recent", "30")
	o.IgnoreValue("-e --environment")
	o.Ignore("--no-color --debug " + changeFlags)
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 {
		return errors.New("usage: bosh [-d DEPLOYMENT] " + strings.Join(slices.Sorted(maps.Keys(subcommandFlags)), " | "))
	}
	verb, operand := operands[0], strings.Join(operands[1:], " ")
	flags, known := subcommandFlags[verb]
	if !known {
		return c.Unknown(verb)
	}
	if err := o.Only(verb, GlobalFlags+flags); err != nil {
		return err
	}
	if *deployment != d.Name {
		return fmt.Errorf("deployment '%s' doesn't exist; there is %s", *deployment, d.Name)
	}
	show := func(t Table) error {
		if column := t.Lacks(*columns); column != "" {
			return c.NotModelled("bosh's column " + column)
		}
		return t.Print(c.Stdout, Style{JSON: *asJSON, Terminal: *forTerminal, Columns: *columns})
	}
	switch verb {
	case "vms", "instances":
		return show(d.instanceTable(*processes, *failing).keeping(instanceColumns(verb, *processes, *details)))
	case "deployments":
		return show(Table{{"Name"}, {d.Name}})
	case "errands":
		return show(Table{{"Name"}, {errandName}})
	case "env":
		return show(Table{{"Name", "Post Deploy Scripts"}, {"p-bosh", strconv.FormatBool(d.Settings().PostDeploy)}})
	case "manifest":
		d.showManifest(c)
		return nil
	case "tasks":
		count, err := strconv.Atoi(*recent)
		if err != nil && *recent != "" {
			return fmt.Errorf("read --recent: %w", err)
		}
		return show(d.taskTable(count))
	case "task":
		return d.showTask(ctx, c, operand)
	case "run-errand":
		if operand != errandName {
			return text.Unknown("errand", operand, []string{errandName})
		}
		c.Changed(verb, "errand", errandName)
		addon := d.Addon
		if c.ByOperator() {
			// The deadline is short so that the incident shows soon. A good repair on a busy machine must not miss it.
			addon.Deadline *= OperatorPatience
		} else if d.Hurried.Swap(false) {
			addon.Deadline /= Hurry
		}
		return d.run("run errand "+errandName, c.Stdout, func(t *task) error { return d.applyAddons(t, addon) })
	}
	if c.ByOperator() && !*unasked {
		fmt.Fprint(c.Stdout, "Continue? [yN]: ")
		answer, _ := c.ReadLine("") // No answer is a no.
		if !slices.Contains([]string{"y", "yes"}, strings.ToLower(answer)) {
			return errors.New("stopped, since nobody confirmed; -n goes on without asking")
		}
	}
	return d.change(c, verb, operand)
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

// showManifest has the instance groups and their jobs. Of the properties, it has only those that the deployment depends on.
func (d *Deployment) showManifest(c *hosts.Call) {
	fmt.Fprintf(c.Stdout, "name: %s\ninstance_groups:\n", d.Name)
	for _, group := range [][]*Instance{d.Masters, d.WorkerVMs} {
		if len(group) == 0 {
			continue
		}
		fmt.Fprintf(c.Stdout, "- name: %s\n  instances: %d\n  azs:\n  - %s\n  jobs:\n", group[0].Group, len(group), zone)
		for _, job := range group[0].Jobs {
			fmt.Fprintf(c.Stdout, "  - name: %s\n", job.Name)
		}
	}
	fmt.Fprintf(c.Stdout, "- name: %[1]s\n  lifecycle: errand\n  instances: 1\n  jobs:\n  - name: %[1]s\n", errandName)
	fmt.Fprintf(c.Stdout, "properties:\n  external-hostname: %s\n", d.Settings().ExternalHostname)
}

const zone = "az1"

// instanceColumns are those of bosh vms or bosh instances.
func instanceColumns(verb string, processes, details bool) []string {
	columns := []string{"Instance", "Process State", "AZ", "IPs"}
	if verb == "vms" {
		return append(columns, "VM CID", "VM Type", "Active", "Stemcell")
	}
	if processes {
		columns = append(columns, "Process")
	}
	if details {
		columns = append(columns, "State", "VM CID", "VM Type", "Disk CIDs", "Agent ID", "Index", "Bootstrap", "Ignore")
	}
	return append(columns, "Deployment")
}

func (d *Deployment) instanceTable(processes, onlyFailing bool) Table {
	t := Table{{
		"Instance", "Process", "Process State", "AZ", "IPs", "Deployment", "State", "VM CID", "VM Type", "Disk CIDs", "Agent ID",
		"Index", "Bootstrap", "Ignore", "Active", "Stemcell",
	}}
	for _, in := range slices.Concat(d.Masters, d.WorkerVMs) {
		if onlyFailing && in.state() == running {
			continue
		}
		name, wanted := in.Group+"/"+in.ID, "started"
		if in.state() == "stopped" {
			wanted = "stopped"
		}
		id := func(of string) string { return site.UUID(d.Site.Seed, of+" of "+name) }
		t = append(t, []string{
			name, "", in.state(), zone, in.IP, d.Name, wanted, "vm-" + id("VM"), "medium.disk", "disk-" + id("disk"), id("agent"),
			strconv.Itoa(in.Index), strconv.FormatBool(in.Index == 0), "false", "true", "bosh-vsphere-esxi-ubuntu-jammy-go_agent/latest",
		})
		for _, job := range in.Jobs {
			if processes && (!onlyFailing || job.State() != running) {
				row := make([]string, len(t[0]))
				copy(row, []string{name, job.Name, job.State()})
				t = append(t, row)
			}
		}
	}
	return t
}

// taskTable lists the tasks under way, or else as many of the latest as recent says.
func (d *Deployment) taskTable(recent int) Table {
	d.mu.Lock()
	defer d.mu.Unlock()
	rows := Table{{"ID", "State", "Started At", "Finished At", "User", "Deployment", "Description", "Result"}}
	for _, t := range slices.Backward(d.tasks) {
		if len(rows) <= recent || recent == 0 && t.state == "processing" {
			rows = append(rows, []string{
				strconv.Itoa(t.id), t.state, stamp(t.began), stamp(t.ended), "ops_manager", d.Name, t.description, t.result,
			})
		}
	}
	return rows
}

func stamp(when time.Time) string {
	if when.IsZero() {
		return ""
	}
	return when.UTC().Format(time.UnixDate)
}

// showTask follows a task to its end, and fails if the task has.
func (d *Deployment) showTask(ctx context.Context, c *hosts.Call, id string) error {
	t := d.findTask(id)
	if t == nil {
		return fmt.Errorf("task '%s' not found", id)
	}
	select {
	case <-t.over:
	case <-ctx.Done():
		return ctx.Err()
	}
	fmt.Fprint(c.Stdout, t.log)
	if t.state == "error" {
		return hosts.Exit(1)
	}
	return nil
}

// findTask gives the latest if there is no id.
func (d *Deployment) findTask(id string) *task {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range slices.Backward(d.tasks) {
		if id == "" || id == strconv.Itoa(t.id) {
			return t
		}
	}
	return nil
}
