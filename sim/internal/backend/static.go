package backend

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Native is a real program, such as etcd, that a static pod's container runs in the place of its image.
type Native struct {
	// Run returns when the program has ended. The end of ctx asks it to stop.
	Run func(context.Context, Process) error
	// Ready, if set, takes the place of the manifest's probes.
	Ready func() error
	// Commands, if set, finds the programs of the image, for kubectl exec.
	Commands func(name string) shell.Command
}

// Natives finds the real program of a static pod's container. It returns nil for any other container.
type Natives func(*corev1.Container) *Native

// Process is one start of a real program.
type Process struct {
	// Args leave out the program's name, and Env has the form NAME=value.
	Args, Env []string
	// HostPath gives the host's name for a file of the program. It is false for a file that is in no hostPath volume.
	HostPath func(name string) (string, bool)
	Log      io.Writer
}
