package node

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// instances lists each container's last two instances, which is what a runtime keeps.
func (n *Node) instances() (all []*instance) {
	for _, c := range n.containers() {
		current, previous := c.instances()
		for _, inst := range []*instance{current, previous} {
			if inst != nil {
				all = append(all, inst)
			}
		}
	}
	slices.SortFunc(all, func(a, b *instance) int { return cmp.Or(b.began.Compare(a.began), strings.Compare(a.id, b.id)) })
	return all
}

// Containers is what crictl ps -a would list, newest first.
func (n *Node) Containers() (rows []backend.Container) {
	for _, inst := range n.instances() {
		state := "Running"
		if inst.alive.Err() != nil {
			state = "Exited"
		}
		rows = append(rows, backend.Container{
			ID: inst.id, Name: inst.name, Image: inst.spec.Image, State: state, Restarts: int(inst.restarts), Started: inst.began,
			Native: inst.native() != nil, Sandbox: inst.pod.asSandbox(),
		})
	}
	return rows
}

func (p *pod) asSandbox() backend.Sandbox {
	spec := p.latest.Load()
	sandbox := backend.Sandbox{
		ID: backend.SandboxID(spec.Namespace, spec.Name), UID: string(spec.UID), Namespace: spec.Namespace, Name: spec.Name,
		Labels: spec.Labels, Created: p.began.Time, Ready: !p.ended.Load(), Static: p.static != nil,
	}
	if ip := p.where().IP; ip.IsValid() && sandbox.Ready && !spec.Spec.HostNetwork {
		sandbox.IP = ip.String()
	}
	if sandbox.Static {
		// Its successor has the same name.
		sandbox.ID = backend.SandboxID(sandbox.ID, spec.Annotations[kubetypes.ConfigFirstSeenAnnotationKey])
	}
	return sandbox
}

func (n *Node) findInstance(idPrefix string) (*instance, error) {
	var found []*instance
	for _, inst := range n.instances() {
		if strings.HasPrefix(inst.id, idPrefix) {
			found = append(found, inst)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("an error occurred when try to find container %q: not found", idPrefix)
	}
	return found[0], nil
}

// ContainerLog writes the last lines of a container's log, and those that follow if it is asked to.
func (n *Node) ContainerLog(ctx context.Context, id string, lines int, follow bool, to io.Writer) error {
	inst, err := n.findInstance(id)
	if err != nil {
		return err
	}
	inst.log.follow(ctx, inst.log.tail(lines), func(entries []entry) bool {
		for i := 0; i < len(entries) && err == nil; i++ {
			_, err = io.WriteString(to, entries[i].text)
		}
		return follow && err == nil
	})
	return err
}

// Exec is kubectl exec for somebody on the node's host, of whom the API server has no record.
func (n *Node) Exec(ctx context.Context, id string, argv []string, streams shell.Streams, byOperator bool) (int, error) {
	inst, err := n.findInstance(id)
	if err != nil {
		return 0, err
	}
	visitor, err := inst.visit(argv, byOperator)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(inst.alive, cancel)()
	return visitor.Run(ctx, argv, streams), nil
}

// StopContainer kills a container, and returns once it has ended.
func (n *Node) StopContainer(id string) error {
	inst, err := n.findInstance(id)
	if err != nil {
		return err
	}
	if inst.native() != nil {
		// A real program has to give back its files and its ports.
		inst.kill(termination{message: "Stopping container " + inst.name})
	} else {
		inst.kill(killed)
	}
	<-inst.alive.Done()
	return nil
}

// PruneImages forgets the pulled images that no container uses, and names them.
func (n *Node) PruneImages() (pruned []string) {
	instances := n.instances()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, image := range slices.Sorted(maps.Keys(n.pulled)) {
		if !slices.ContainsFunc(instances, func(inst *instance) bool { return inst.spec.Image == image }) {
			delete(n.pulled, image)
			pruned = append(pruned, image)
		}
	}
	return pruned
}

// RotateLogs empties the log of every container.
func (n *Node) RotateLogs() {
	for _, inst := range n.instances() {
		inst.log.rotate()
	}
}
