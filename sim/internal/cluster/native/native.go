// Package native describes the real programs that simulated hosts run: etcd and the components of the control plane.
package native

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Program is one that a static pod's container runs in the place of its image.
type Program struct {
	// Run returns when the program has ended. The end of ctx asks it to stop.
	Run func(context.Context, Process) error
	// Ready, if set, takes the place of the manifest's probes.
	Ready func() error
	// Commands, if set, finds the programs of the image, for kubectl exec.
	Commands func(name string) shell.Command
}

// Finder finds the real program of a static pod's container. It returns nil for any other container.
type Finder func(*corev1.Container) *Program

// Process is one start of a real program.
type Process struct {
	// Args leave out the program's name, and Env has the form NAME=value.
	Args, Env []string
	// HostPath gives the host's name for a file of the program. It is false for a file that is in no hostPath volume.
	HostPath func(name string) (string, bool)
	Log      io.Writer
}

// The folders in which kubeadm keeps the control plane's files. The stock flags of a component name those.
const (
	ConfigDir = "/etc/kubernetes/"
	PKIDir    = ConfigDir + "pki/"
)

// Replica is kube-apiserver, kube-controller-manager or kube-scheduler, as one host starts it.
type Replica struct {
	Process
	Component string
	// Host is the host's name, and Server is the URL by which its kubeconfigs know the API server.
	Host, IP, Server string
	Files            shell.FS
}
