package node

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/backend"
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
		spec, state := inst.pod.latest.Load(), "Running"
		if inst.alive.Err() != nil {
			state = "Exited"
		}
		rows = append(rows, backend.Container{
			ID: inst.id, Namespace: spec.Namespace, Pod: spec.Name, Name: inst.name, Image: inst.spec.Image,
			State: state, Restarts: int(inst.restarts), Started: inst.began,
		})
	}
	return rows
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

// ContainerLog takes a container's ID, or as much of its beginning as tells it from the others.
func (n *Node) ContainerLog(id string) ([]byte, error) {
	inst, err := n.findInstance(id)
	if err != nil {
		return nil, err
	}
	return []byte(inst.log.String()), nil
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
