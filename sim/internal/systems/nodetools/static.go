package nodetools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

// StaticPods adds the control plane's components to a node's containers, as kubeadm runs them.
type StaticPods struct {
	backend.Simulated
	Components []string
	Started    time.Time
}

func staticID(component string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(component))) }

func (s StaticPods) component(id string) string {
	for _, name := range s.Components {
		if staticID(name) == id {
			return name
		}
	}
	return ""
}

// Containers lists the components that are running after the node's other containers.
func (s StaticPods) Containers(node string) []backend.Container {
	containers := s.Simulated.Containers(node)
	for _, name := range s.Components {
		if s.ComponentRunning(name) {
			containers = append(containers, backend.Container{
				ID:        staticID(name),
				Namespace: "kube-system",
				Pod:       name + "-" + node,
				Name:      name,
				Image:     name,
				State:     "Running",
				Started:   s.Started,
			})
		}
	}
	return containers
}

// ContainerLog reads a component's log too.
func (s StaticPods) ContainerLog(node, id string) ([]byte, error) {
	if name := s.component(id); name != "" {
		return s.ComponentLog(name), nil
	}
	return s.Simulated.ContainerLog(node, id)
}

// StopContainer restarts a component, since the kubelet always starts a static pod again.
func (s StaticPods) StopContainer(node, id string) error {
	name := s.component(id)
	if name == "" {
		return s.Simulated.StopContainer(node, id)
	}
	if err := s.SetComponent(context.Background(), name, false); err != nil {
		return err
	}
	return s.SetComponent(context.Background(), name, true)
}
