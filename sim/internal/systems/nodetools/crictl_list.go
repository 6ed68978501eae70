package nodetools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

const running = "Running"

// sandbox is one of those that a pod has had.
type sandbox struct {
	backend.Sandbox
	// first is the ID of the pod's first sandbox.
	first   string
	attempt int
	// stopped is zero for the pod's present one.
	stopped time.Time
}

// history has a pod's sandboxes, oldest first.
func (c *cri) history(pod backend.Sandbox) []sandbox {
	earlier := c.stopped[pod.ID]
	present := sandbox{Sandbox: pod, first: pod.ID, attempt: len(earlier)}
	if len(earlier) > 0 {
		present.ID, present.Created = backend.SandboxID(pod.ID, strconv.Itoa(len(earlier))), earlier[len(earlier)-1].stopped
	}
	return append(slices.Clone(earlier), present)
}

func (c *cri) retire(pod sandbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod.Ready, pod.stopped = false, time.Now()
	c.stopped[pod.first] = append(c.stopped[pod.first], pod)
}

// containers puts each in the sandbox that it started in.
func (c *cri) containers() (all []backend.Container) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, x := range c.runtime.Containers() {
		history := c.history(x.Sandbox)
		at := slices.IndexFunc(history, func(pod sandbox) bool { return pod.stopped.IsZero() || x.Started.Before(pod.stopped) })
		x.Sandbox = history[at].Sandbox
		if !c.removed[x.ID] && (!c.removed[x.Sandbox.ID] || x.State == running) {
			all = append(all, x)
		}
	}
	return all
}

func (c *cri) sandboxes() (all []sandbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, x := range c.runtime.Containers() {
		for _, pod := range c.history(x.Sandbox) {
			if (pod.Ready || !c.removed[pod.ID]) && !slices.ContainsFunc(all, func(listed sandbox) bool { return listed.ID == pod.ID }) {
				all = append(all, pod)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b sandbox) int { return b.Created.Compare(a.Created) })
	return all
}

func podLabels(pod backend.Sandbox) map[string]string {
	return map[string]string{
		"io.kubernetes.pod.name": pod.Name, "io.kubernetes.pod.namespace": pod.Namespace, "io.kubernetes.pod.uid": pod.UID,
	}
}

func containerLabels(x backend.Container) map[string]string {
	labels := podLabels(x.Sandbox)
	labels["io.kubernetes.container.name"] = x.Name
	return labels
}

func sandboxLabels(pod sandbox) map[string]string {
	labels := podLabels(pod.Sandbox)
	maps.Copy(labels, pod.Labels)
	return labels
}

// row is a container or a sandbox in a list.
type row struct {
	id, name, namespace, state string
	labels                     map[string]string
	// cells follow the ID.
	cells []string
}

// listing has the flags that both lists take.
type listing struct {
	quiet, wholeIDs, latest    *bool
	id, name, namespace, state *string
	last                       *int
	labels                     *[]string
}

func (c crictl) listing() listing {
	o := c.options
	return listing{
		quiet: o.Bool("-q --quiet"), wholeIDs: o.Bool("--no-trunc"), latest: o.Bool("-l --latest"), last: o.Int("-n --last", 0),
		id: o.String("--id", ""), name: o.String("--name", ""), namespace: o.String("--namespace", ""), state: o.String("-s --state", ""),
		labels: o.List("--label"),
	}
}

func (l listing) shown(id string) string {
	if *l.quiet || *l.wholeIDs {
		return id
	}
	return id[:min(len(id), 13)]
}

func (c crictl) list(l listing, heading string, rows []row) error {
	name, nameErr := regexp.Compile(*l.name)
	namespace, namespaceErr := regexp.Compile(*l.namespace)
	if nameErr != nil || namespaceErr != nil {
		return c.NotModelled("a pattern that is not a regular expression")
	}
	rows = slices.DeleteFunc(rows, func(r row) bool {
		lacks := func(label string) bool {
			key, value, _ := strings.Cut(label, "=")
			return r.labels[key] != value
		}
		return !strings.HasPrefix(r.id, *l.id) || !name.MatchString(r.name) || !namespace.MatchString(r.namespace) ||
			*l.state != "" && !strings.EqualFold(r.state, *l.state) || slices.ContainsFunc(*l.labels, lacks)
	})
	if *l.latest {
		*l.last = 1
	}
	if *l.last > 0 {
		rows = rows[:min(len(rows), *l.last)]
	}
	table := tabwriter.NewWriter(c.Stdout, 20, 1, 3, ' ', 0)
	if !*l.quiet {
		fmt.Fprintln(table, heading)
	}
	for _, r := range rows {
		if *l.quiet {
			r.cells = nil
		}
		fmt.Fprintln(table, strings.Join(append([]string{l.shown(r.id)}, r.cells...), "\t"))
	}
	return table.Flush()
}

func age(since time.Time) string { return units.HumanDuration(time.Since(since)) + " ago" }

func imageID(x backend.Container) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(x.Image))) }

func (c crictl) listContainers(context.Context) error {
	l, all, pod := c.listing(), c.options.Bool("-a --all"), c.options.String("-p --pod", "")
	if _, err := c.options.Parse(); err != nil {
		return err
	}
	if *l.state == "" && !*all && !*l.latest && *l.last == 0 {
		*l.state = running
	}
	var rows []row
	for _, x := range c.containers() {
		if in := x.Sandbox; strings.HasPrefix(in.ID, *pod) {
			cells := []string{l.shown(imageID(x)), age(x.Started), x.State, x.Name, strconv.Itoa(x.Restarts), l.shown(in.ID), in.Name, in.Namespace}
			rows = append(rows, row{x.ID, x.Name, in.Namespace, x.State, containerLabels(x), cells})
		}
	}
	return c.list(l, "CONTAINER\tIMAGE\tCREATED\tSTATE\tNAME\tATTEMPT\tPOD ID\tPOD\tNAMESPACE", rows)
}

func (pod sandbox) state() string {
	if pod.Ready {
		return "Ready"
	}
	return "NotReady"
}

func (c crictl) listPods(context.Context) error {
	l := c.listing()
	if _, err := c.options.Parse(); err != nil {
		return err
	}
	var rows []row
	for _, pod := range c.sandboxes() {
		cells := []string{age(pod.Created), pod.state(), pod.Name, pod.Namespace, strconv.Itoa(pod.attempt), "(default)"}
		rows = append(rows, row{pod.ID, pod.Name, pod.Namespace, pod.state(), sandboxLabels(pod), cells})
	}
	return c.list(l, "POD ID\tCREATED\tSTATE\tNAME\tNAMESPACE\tATTEMPT\tRUNTIME", rows)
}
