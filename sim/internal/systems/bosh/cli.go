package bosh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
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
func (d *Deployment) cli(_ context.Context, c *hosts.Call) error {
	o := c.Options()
	deployment, unasked := o.String("-d --deployment", d.Name), o.Bool("-n --non-interactive")
	style := tableStyle{asJSON: o.Bool("--json"), forTerminal: o.Bool("--tty"), columns: o.List("--column")}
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
	show := func(t table) error { return t.print(c, style) }
	switch verb {
	case "vms", "instances":
		return show(d.instanceTable(*processes, *details, *failing))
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
		count, err := strconv.Atoi(*recent)
		if err != nil && *recent != "" {
			return fmt.Errorf("read --recent: %w", err)
		}
		return show(d.taskTable(count))
	case "task":
		return d.showTask(c, operand)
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

func (d *Deployment) instanceTable(processes, details, onlyFailing bool) table {
	t := table{{"Instance", "Process", "Process State", "AZ", "IPs", "Index"}}
	for _, in := range slices.Concat(d.Masters, d.WorkerVMs) {
		if onlyFailing && in.state() == running {
			continue
		}
		name := in.Group + "/" + in.ID
		t = append(t, []string{name, "-", in.state(), "az1", in.IP, strconv.Itoa(in.Index)})
		for _, job := range in.Jobs {
			if processes && (!onlyFailing || job.State() != running) {
				t = append(t, []string{name, job.Name, job.State(), "-", "-", "-"})
			}
		}
	}
	return t.keeping(func(heading string) bool {
		return (heading != "Process" || processes) && (heading != "Index" || details)
	})
}

// taskTable lists the tasks under way, or else as many of the latest as recent says.
func (d *Deployment) taskTable(recent int) table {
	d.mu.Lock()
	defer d.mu.Unlock()
	rows := table{{"ID", "State", "Description"}}
	for _, t := range slices.Backward(d.tasks) {
		if len(rows) <= recent || recent == 0 && t.state == "processing" {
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

type tableStyle struct {
	asJSON, forTerminal *bool
	columns             *[]string
}

// columnKey is how JSON and --column name a column.
func columnKey(heading string) string { return strings.ReplaceAll(strings.ToLower(heading), " ", "_") }

// keeping has only some of the columns.
func (t table) keeping(keep func(heading string) bool) table {
	kept := make(table, len(t))
	for column, heading := range t[0] {
		for i, row := range t {
			if keep(heading) {
				kept[i] = append(kept[i], row[column])
			}
		}
	}
	return kept
}

func (t table) print(c *hosts.Call, style tableStyle) error {
	var wanted []string
	for _, column := range *style.columns {
		wanted = append(wanted, columnKey(column))
		if !slices.ContainsFunc(t[0], func(heading string) bool { return columnKey(heading) == columnKey(column) }) {
			return c.NotModelled("bosh's column " + column)
		}
	}
	t = t.keeping(func(heading string) bool { return len(wanted) == 0 || slices.Contains(wanted, columnKey(heading)) })
	if *style.forTerminal && !*style.asJSON {
		return c.Table(t...)
	}
	if !*style.asJSON {
		// In a pipe the real CLI prints no headings, and ends each cell with a tab.
		var lines strings.Builder
		for _, row := range t[1:] {
			lines.WriteString(strings.Join(row, "\t") + "\t\n")
		}
		_, err := fmt.Fprint(c.Stdout, lines.String())
		return err
	}
	// The real CLI keys each cell by its heading.
	type jsonTable struct{ Rows []map[string]string }
	out := jsonTable{Rows: []map[string]string{}}
	for _, row := range t[1:] {
		cells := map[string]string{}
		for i, heading := range t[0] {
			cells[columnKey(heading)] = row[i]
		}
		out.Rows = append(out.Rows, cells)
	}
	return json.NewEncoder(c.Stdout).Encode(struct{ Tables []jsonTable }{[]jsonTable{out}})
}
