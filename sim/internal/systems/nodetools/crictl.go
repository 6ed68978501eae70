package nodetools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const otherCrictlCommands = `attach checkpoint config create events exec image images imagefsinfo img info inspect inspecti inspectp
	metricsp port-forward pull rmi rmp run runp start stats statsp stopp update version`

// crictl is one run of the command on a node.
type crictl struct {
	*hosts.Call
	machines backend.Machines
	node     string

	all, quiet  *bool
	name, state *string
	tail        *int
}

// Crictl shows and stops a simulated node's containers.
func Crictl(machines backend.Machines, node string) hosts.Command {
	return func(_ context.Context, c *hosts.Call) error {
		o := c.Options()
		run := crictl{
			Call: c, machines: machines, node: node, all: o.Bool("-a --all"), quiet: o.Bool("-q --quiet"),
			name: o.String("--name", ""), state: o.String("-s --state", ""), tail: o.Int("--tail", -1),
		}
		o.List("-r -t --runtime-endpoint --timeout")
		o.Ignore("--force --no-trunc")
		o.Lacks("-f -l -n -o -p -v --follow --id --image --label --last --latest --namespace --output --pod --previous --since")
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
		switch operands[0] {
		case "ps":
			return run.listContainers()
		case "pods":
			return run.listPods()
		case "logs":
			return run.each(operands[1:], run.showLog)
		case "stop", "rm":
			return run.each(operands[1:], run.stop)
		}
		return c.Subcommand(operands[0], otherCrictlCommands)
	}
}

func short(id string) string { return id[:min(len(id), 13)] }

func age(since time.Time) string { return duration.HumanDuration(time.Since(since)) + " ago" }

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
			rows = append(rows,
				[]string{short(x.ID), x.Image, age(x.Started), x.State, x.Name, strconv.Itoa(x.Restarts), x.Pod, x.Namespace})
		}
	}
	return c.list("CONTAINER,IMAGE,CREATED,STATE,NAME,ATTEMPT,POD,NAMESPACE", 4, rows)
}

func (c crictl) listPods() error {
	var rows [][]string
	for _, x := range c.machines.Containers(c.node) {
		id := fmt.Sprintf("%x", sha256.Sum256([]byte(x.Namespace+"/"+x.Pod)))
		if !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == short(id) }) {
			rows = append(rows, []string{short(id), age(x.Started), "Ready", x.Pod, x.Namespace})
		}
	}
	return c.list("POD ID,CREATED,STATE,NAME,NAMESPACE", 3, rows)
}

// each finds containers by the beginning of their ids.
func (c crictl) each(ids []string, act func(backend.Container) error) error {
	if len(ids) == 0 {
		return errors.New("ID cannot be empty")
	}
	containers := c.machines.Containers(c.node)
	for _, id := range ids {
		at := slices.IndexFunc(containers, func(x backend.Container) bool { return id != "" && strings.HasPrefix(x.ID, id) })
		if at < 0 {
			return fmt.Errorf("an error occurred when try to find container %q: not found", id)
		}
		if err := act(containers[at]); err != nil {
			return err
		}
	}
	return nil
}

func (c crictl) showLog(x backend.Container) error {
	log, err := c.machines.ContainerLog(c.node, x.ID)
	if err != nil {
		return err
	}
	lines := slices.Collect(strings.Lines(string(log)))
	if *c.tail >= 0 {
		lines = lines[max(len(lines)-*c.tail, 0):]
	}
	_, err = fmt.Fprint(c.Stdout, strings.Join(lines, ""))
	return err
}

func (c crictl) stop(x backend.Container) error {
	if x.State == "Running" {
		c.Changed("stop", "container", x.Namespace+"/"+x.Pod+"/"+x.Name)
		if err := c.machines.StopContainer(c.node, x.ID); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(c.Stdout, short(x.ID))
	return err
}
