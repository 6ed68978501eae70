// Package self starts the relapse binary in one of its hidden roles.
package self

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// The roles. Each is the first argument of a child process.
const (
	Platform    = "__platform"
	APIServer   = "__kube-apiserver"
	Controllers = "__kube-controllers"
	Upstream    = "__kube-upstream"
	Pod         = "__pod"
	Command     = "__pod-command"
	Agent       = "__node-agent"
	NodeFiles   = "__node-files"
)

// The control plane's components. The Controllers role takes one or both of the last two, each followed by its flags.
const (
	KubeAPIServer     = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// The sockets between the platform and the control plane. Their paths are relative to the run's folder,
// because a socket's path may be only about 100 bytes long.
const (
	// EgressSocket leads from the API server into the virtual network.
	EgressSocket = "private/egress.sock"
	// UsageSocket is where the platform answers for metrics.k8s.io, and says which components run.
	UsageSocket = "private/usage.sock"
)

// Crashed is the exit status of a Go program that panics, and that of the Upstream role when its program is killed.
const Crashed = 2

// NewCluster is the variable that is "true" for the API server's first start, when etcd is empty.
const NewCluster = "RELAPSE_NEW_CLUSTER"

// Traits is the variable that tells the API server what kind of real cluster it stands for, in words such as kubeadm.
const Traits = "RELAPSE_CLUSTER_TRAITS"

// HeldPort is the variable that is "true" if the API server is to serve on descriptor 3, where callers are already waiting.
const HeldPort = "RELAPSE_HELD_PORT"

// RefusingTools is in the name of the folder with the ssh, sftp and so on that a shell falls back on once its platform is gone.
const RefusingTools = "stand-ins"

// IsRelapse is set by the relapse binary. Any other program, such as a test, has to find one.
var IsRelapse bool

// Binary is the path of relapse: this program, else $RELAPSE_BINARY, else the one on PATH.
func Binary() (string, error) {
	if IsRelapse {
		return os.Executable()
	}
	path, err := exec.LookPath(cmp.Or(os.Getenv("RELAPSE_BINARY"), "relapse"))
	if err != nil {
		return "", errors.Join(errors.New("the platform runs in the relapse binary: put it on PATH or name it in RELAPSE_BINARY"), err)
	}
	return filepath.Abs(path)
}

// PodBinary is a relapse that runs in a container: this one on Linux, else the one that make builds beside it.
func PodBinary() (string, error) {
	path, err := Binary()
	if err != nil {
		return "", err
	}
	if runtime.GOOS != "linux" {
		path += "-linux"
	}
	file, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("kind's pods need a Linux binary; make scenario BACKEND=kind builds it: %w", err)
	}
	defer file.Close()
	if file.Section(".interp") != nil {
		return "", fmt.Errorf("kind's pods need a static binary, and %s is not; build it with make, or with CGO_ENABLED=0", path)
	}
	return path, nil
}

// ExitWithParent ends this process when its standard input, a pipe from the parent, closes.
func ExitWithParent() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
}
