package nodetools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

// StaticPods adds the control plane's components to a node's containers, as kubeadm runs them.
type StaticPods struct {
	backend.Simulated

	mu sync.Mutex
	// containers has each component's latest.
	containers []backend.Container
}

// NewStaticPods takes the components to have started now.
func NewStaticPods(machines backend.Simulated, node string, components []string) *StaticPods {
	s := &StaticPods{Simulated: machines}
	for _, name := range components {
		container := backend.Container{Namespace: "kube-system", Pod: name + "-" + node, Name: name, Image: name, State: "Running"}
		s.containers = append(s.containers, attempt(container, 0))
	}
	return s
}

// attempt is a new container of the same component.
func attempt(c backend.Container, number int) backend.Container {
	c.ID, c.Restarts, c.Started = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, c.Name, number))), number, time.Now()
	return c
}

func (s *StaticPods) index(id string) int {
	return slices.IndexFunc(s.containers, func(c backend.Container) bool { return c.ID == id })
}

// Containers lists the components that are running after the node's other containers.
func (s *StaticPods) Containers(node string) []backend.Container {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := slices.DeleteFunc(slices.Clone(s.containers), func(c backend.Container) bool { return !s.ComponentRunning(c.Name) })
	return append(s.Simulated.Containers(node), running...)
}

// ContainerLog reads a component's log too.
func (s *StaticPods) ContainerLog(node, id string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := s.index(id); at >= 0 {
		return s.ComponentLog(s.containers[at].Name), nil
	}
	return s.Simulated.ContainerLog(node, id)
}

// StopContainer restarts a component, since the kubelet always starts a static pod again.
func (s *StaticPods) StopContainer(node, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.index(id)
	if at < 0 {
		return s.Simulated.StopContainer(node, id)
	}
	old := s.containers[at]
	if err := s.SetComponent(context.Background(), old.Name, false); err != nil {
		return err
	}
	s.containers[at] = attempt(old, old.Restarts+1)
	return s.SetComponent(context.Background(), old.Name, true)
}
