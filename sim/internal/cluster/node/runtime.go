package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

// lives lists each container's last two lives, which is what a runtime keeps.
func (n *Node) lives() (all []*life) {
	for _, c := range n.containers() {
		current, previous := c.lives()
		for _, l := range []*life{current, previous} {
			if l != nil {
				all = append(all, l)
			}
		}
	}
	slices.SortFunc(all, func(a, b *life) int { return cmp.Or(b.began.Compare(a.began), strings.Compare(a.id, b.id)) })
	return all
}

// Containers is what crictl ps -a would list, newest first.
func (n *Node) Containers() (rows []backend.Container) {
	for _, l := range n.lives() {
		spec, state := l.pod.latest.Load(), "Running"
		if l.alive.Err() != nil {
			state = "Exited"
		}
		rows = append(rows, backend.Container{
			ID: l.id, Namespace: spec.Namespace, Pod: spec.Name, Name: l.name, Image: l.spec.Image,
			State: state, Restarts: int(l.restarts), Started: l.began,
		})
	}
	return rows
}

func (n *Node) findLife(idPrefix string) (*life, error) {
	var found []*life
	for _, l := range n.lives() {
		if strings.HasPrefix(l.id, idPrefix) {
			found = append(found, l)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("an error occurred when try to find container %q: not found", idPrefix)
	}
	return found[0], nil
}

// ContainerLog takes a container's ID, or as much of its beginning as tells it from the others.
func (n *Node) ContainerLog(id string) ([]byte, error) {
	l, err := n.findLife(id)
	if err != nil {
		return nil, err
	}
	return []byte(l.log.String()), nil
}

// StopContainer kills a container, and returns once it has ended.
func (n *Node) StopContainer(id string) error {
	l, err := n.findLife(id)
	if err != nil {
		return err
	}
	l.kill(killed)
	<-l.alive.Done()
	return nil
}
