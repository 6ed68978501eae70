package nodetools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// crictlFlags has each subcommand's own flags.
var crictlFlags = map[string]string{
	"ps": "-a --all -q --quiet --name -s --state --no-trunc", "pods": "-q --quiet --name --no-trunc",
	"logs": "--tail", "stop": "", "rm": "-f --force", "inspectp": "", "rmi": "--prune",
}

// crictl is one run of the command on a node.
type crictl struct {
	*hosts.Call
	machines backend.Machines
	node     string

	all, quiet, wholeIDs, force *bool
	name, state                 *string
	tail                        *int
}

// Crictl shows and stops a simulated node's containers.
func Crictl(machines backend.Machines, node string) hosts.Command {
	return func(_ context.Context, c *hosts.Call) error {
		o := c.Options()
		run := crictl{
			Call: c, machines: machines, node: node, all: o.Bool("-a --all"), quiet: o.Bool("-q --quiet"),
			name: o.String("--name", ""), state: o.String("-s --state", ""), tail: o.Int("--tail", -1),
		}
		run.wholeIDs, run.force = o.Bool("--no-trunc"), o.Bool("-f --force")
		prune := o.Bool("--prune")
		const globalFlags = "-r -t --runtime-endpoint --timeout "
		o.IgnoreValue(globalFlags)
		operands, err := o.Parse()
		if err != nil {
			return err
		}
		if c.User() != "root" {
			return errors.New("dial unix /run/containerd/containerd.sock: connect: permission denied")
		}
		if len(operands) == 0 {
			return errors.New("usage: crictl ps | pods | logs ID | stop ID | rm ID")
		}
		verb, ids := operands[0], operands[1:]
		flags, known := crictlFlags[verb]
		if !known {
			return c.Unknown(verb)
		}
		if err := o.Only(verb, globalFlags+flags); err != nil {
			return err
		}
		switch verb {
		case "ps":
			return run.listContainers()
		case "pods":
			return run.listPods()
		case "inspectp":
			return run.inspectPods(ids)
		case "rmi":
			return run.pruneImages(*prune && len(ids) == 0)
		case "logs":
			return run.each(ids, run.showLog)
		case "rm":
			return run.each(ids, run.remove)
		}
		return run.each(ids, run.stop)
	}
}

// shown is an id as a list has it.
func (c crictl) shown(id string) string {
	if *c.quiet || *c.wholeIDs {
		return id
	}
	return id[:min(len(id), 13)]
}

func podID(x backend.Container) string { return backend.SandboxID(x.Namespace, x.Pod) }

func age(since time.Time) string { return units.HumanDuration(time.Since(since)) + " ago" }

// list prints the rows whose cell in the column of names matches --name.
func (c crictl) list(heading string, names int, rows [][]string) error {
	pattern, err := regexp.Compile(*c.name)
	if err != nil {
		return err
	}
	var shown [][]string
	if !*c.quiet {
		shown = append(shown, strings.Split(heading, ","))
	}
	for _, row := range rows {
		switch {
		case !pattern.MatchString(row[names]):
		case *c.quiet:
			shown = append(shown, row[:1])
		default:
			shown = append(shown, row)
		}
	}
	return c.Table(shown...)
}

func (c crictl) listContainers() error {
	var rows [][]string
	for _, x := range c.machines.Containers(c.node) {
		if strings.EqualFold(x.State, cmp.Or(*c.state, "Running")) || *c.all && *c.state == "" {
			rows = append(rows, []string{
				c.shown(x.ID), x.Image, age(x.Started), x.State, x.Name, strconv.Itoa(x.Restarts), c.shown(podID(x)), x.Pod, x.Namespace,
			})
		}
	}
	return c.list("CONTAINER,IMAGE,CREATED,STATE,NAME,ATTEMPT,POD ID,POD,NAMESPACE", 4, rows)
}

func (c crictl) listPods() error {
	var rows [][]string
	for _, x := range c.machines.Containers(c.node) {
		id := c.shown(podID(x))
		if !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == id }) {
			rows = append(rows, []string{id, age(x.Started), "Ready", x.Pod, x.Namespace})
		}
	}
	return c.list("POD ID,CREATED,STATE,NAME,NAMESPACE", 3, rows)
}

func (c crictl) inspectPods(ids []string) error {
	if len(ids) == 0 {
		return c.NotModelled("crictl inspectp without an ID")
	}
	containers := c.machines.Containers(c.node)
	for _, id := range ids {
		at := slices.IndexFunc(containers, func(x backend.Container) bool { return id != "" && strings.HasPrefix(podID(x), id) })
		if at < 0 {
			return fmt.Errorf("getting the pod sandbox status for %q: an error occurred when try to find sandbox: not found", id)
		}
		c.Omits("all but a sandbox's names and state in crictl inspectp")
		x := containers[at]
		fmt.Fprintf(c.Stdout, `{"status": {"id": %q, "metadata": {"name": %q, "namespace": %q}, "state": "SANDBOX_READY"}}`+"\n",
			podID(x), x.Pod, x.Namespace)
	}
	return nil
}

// pruneImages frees no room, since an image takes none. The node has to pull each of them again.
func (c crictl) pruneImages(onlyUnused bool) error {
	if !onlyUnused {
		return c.NotModelled("crictl rmi without --prune")
	}
	for _, image := range c.machines.PruneImages(c.node) {
		c.Changed("remove", "image", image)
		fmt.Fprintln(c.Stdout, "Deleted:", image)
	}
	return nil
}

// each finds containers by the beginning of their ids.
func (c crictl) each(ids []string, act func(id string, x backend.Container) error) error {
	if len(ids) == 0 {
		return errors.New("ID cannot be empty")
	}
	containers := c.machines.Containers(c.node)
	for _, id := range ids {
		at := slices.IndexFunc(containers, func(x backend.Container) bool { return id != "" && strings.HasPrefix(x.ID, id) })
		if at < 0 {
			return fmt.Errorf("an error occurred when try to find container %q: not found", id)
		}
		if err := act(id, containers[at]); err != nil {
			return err
		}
	}
	return nil
}

func (c crictl) showLog(_ string, x backend.Container) error {
	log, err := c.machines.ContainerLog(c.node, x.ID)
	if err != nil {
		return err
	}
	_, err = c.Stdout.Write(shell.LastLines(log, *c.tail))
	return err
}

func (c crictl) remove(id string, x backend.Container) error {
	if x.State == "Running" && !*c.force {
		return fmt.Errorf("container %q is running, please stop it first", id)
	}
	return c.stop(id, x)
}

func (c crictl) stop(id string, x backend.Container) error {
	if x.State == "Running" {
		c.Changed("stop", "container", x.Namespace+"/"+x.Pod+"/"+x.Name)
		if err := c.machines.StopContainer(c.node, x.ID); err != nil {
			return fmt.Errorf("stop container %s: %w", id, err)
		}
	}
	_, err := fmt.Fprintln(c.Stdout, id)
	return err
}
