package embedded

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Three hosts can each run a replica of a component, and one process stands for them all. It runs while any replica does, with
// the settings of the one that started last.

type replica struct {
	native.Replica
	settings *settings
	// joined is zero for a host's first replica, which is the process that the cluster booted with.
	joined time.Time
	// names gives the staged files their names on the host.
	names *strings.Replacer
	// ended is closed if the process ends while it stands for this replica.
	ended chan struct{}
}

// StartReplica does not wait for the component to be ready. wait returns when the replica has ended, and the end of ctx stops it.
func (p *plane) StartReplica(wanted native.Replica) (wait func(ctx context.Context) error) {
	settings, err := p.readSettings(wanted)
	if err != nil {
		return func(context.Context) error { return err }
	}
	r := &replica{Replica: wanted, settings: settings, names: settings.hostNames(), ended: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A replica that is known to crash must not take the process from those that work.
	if words, crashes := p.crashes[settings.digest]; crashes && p.runsOtherThan(r) {
		r.write(words)
		return func(context.Context) error { return shell.Exit(1) }
	}
	first := [2]string{r.Component, r.Host}
	if p.joined[first] {
		r.joined = time.Now()
	}
	p.joined[first] = true
	p.logs[r.Component].add(r)
	p.reconcile(r.Component)
	return func(ctx context.Context) error {
		select {
		case <-r.ended:
			return shell.Exit(1)
		case <-ctx.Done():
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.logs[r.Component].remove(r)
		p.reconcile(r.Component)
		return nil
	}
}

func (p *plane) runsOtherThan(r *replica) bool {
	current := p.processes[r.Component]
	return current != nil && current.settings[r.Component].digest != r.settings.digest
}

// Runs reports whether a host has a replica of a component.
func (p *plane) Runs(component, host string) bool {
	return slices.ContainsFunc(p.logs[component].running(), func(r *replica) bool { return r.Host == host })
}

// reconcile restarts the process for new settings, and also once every replica is younger than it, since no old cache is left then.
func (p *plane) reconcile(component string) {
	replicas, current := p.logs[component].running(), p.processes[component]
	if len(replicas) == 0 {
		p.halt(component)
		return
	}
	newest := replicas[len(replicas)-1]
	if current != nil && !p.runsOtherThan(newest) && !replicas[0].joined.After(current.began) {
		return
	}
	p.halt(component)
	p.launch(current != nil || len(replicas) > 1, map[string]*settings{component: newest.settings})
}

// ended ends the replica that a process stood for. Another takes over, if there is one.
func (p *plane) ended(child *process) {
	// A component that fails sooner than this has never worked.
	const startUp = 5 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	for component, settings := range child.settings {
		if p.processes[component] != child {
			continue
		}
		delete(p.processes, component)
		if time.Since(child.began) < startUp {
			p.crashes[settings.digest] = []byte(child.lastWords.String())
		}
		if replicas := p.logs[component].running(); len(replicas) > 0 {
			newest := replicas[len(replicas)-1]
			p.logs[component].remove(newest)
			close(newest.ended)
		}
		p.reconcile(component)
	}
}

// FileChanged lets the API server see a new version of a host's file. It reads some again by itself, such as its certificate.
func (p *plane) FileChanged(host, name string) {
	for _, r := range p.logs[self.KubeAPIServer].running() {
		if r.Host == host {
			r.settings.refresh(r.Files, name)
		}
	}
}

func (r *replica) write(output []byte) {
	_, _ = io.WriteString(r.Log, r.names.Replace(string(output))) // A log takes everything.
}

// schedulerLine picks the scheduler's lines out of those of a process that it shares, by the source files that klog names.
var schedulerLine = regexp.MustCompile(
	`^\w\d{4} \S+ +\d+ (server|scheduler|schedule_one\w*|scheduling_queue|eventhandlers|framework|preemption|executor)\.go:|kube-scheduler`)

// linesOf is a component's part of the output of a process.
func (child *process) linesOf(component string, output []byte) (own []byte) {
	if len(child.settings) == 1 {
		return output
	}
	for line := range bytes.Lines(output) {
		if schedulerLine.Match(line) == (component == self.Scheduler) {
			own = append(own, line...)
		}
	}
	return own
}
