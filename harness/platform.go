package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/clock"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	catalogue "github.com/relapse-harness/relapse/internal/protocol/fault"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Platform is a scenario's handle on the running system. What is done through
// it has the harness's own identity, and so is never taken for the remediation's work.
type Platform struct {
	Kube client.WithWatch
	// Mirror is for what is read over and over, as by a gauge. It can be a moment behind Kube.
	Mirror *kube.Mirror
	// Needs is what it was booted with.
	Needs Needs
	// ControlPlane and Workers are the names of the nodes.
	ControlPlane string
	Workers      []string
	VCenter      VCenter
	Etcd         Etcd

	rpc     *wire.Client
	access  wire.Access
	records *record.Reader
	dir     string
	clock   clock.Clock
	steps   Isolation
	// kubeconfig and clientset have the judge's own identity, as Kube does.
	kubeconfig *clientcmdapi.Config
	clientset  *kubernetes.Clientset
	// site is nil until a site is laid.
	site atomic.Pointer[laidSite]
	// embeddedOnly is true once a fault has been injected that kind does not have.
	embeddedOnly atomic.Bool
	// version is the API server's, and minor its release.
	version string
	minor   wire.Minor
	// gone closes when the platform's process has ended.
	gone <-chan struct{}
	stop func() error
}

// Paced stretches a wait that depends on how fast a pod starts, as measured on the embedded backend.
func (p *Platform) Paced(d time.Duration) time.Duration {
	return d * time.Duration(max(p.access.Pace, 1))
}

// Excuse extends every budget that is running. It is for time in which a check saw real progress.
func (p *Platform) Excuse(d time.Duration) { p.clock.Excuse(d) }

// ServicesDown counts the Services that some user could reach before, and cannot now.
func (p *Platform) ServicesDown(ctx context.Context) (int, error) {
	pulse, err := wire.TakePulse.Call(ctx, p.rpc, wire.None{})
	return pulse.Down, err
}

// Apply applies YAML documents in order.
func (p *Platform) Apply(ctx context.Context, documents string) error {
	if taken, err := p.makeWay(ctx, documents); taken || err != nil {
		return err
	}
	return kube.Apply(ctx, p.Kube, "site", documents)
}

// Records returns what the platform has recorded so far.
func (p *Platform) Records() ([]Record, error) { return p.records.All() }

// RunOn runs a shell command on a simulated host. It returns the output even if the command fails.
func (p *Platform) RunOn(ctx context.Context, host, command string) (string, error) {
	result, err := wire.RunOn.Call(ctx, p.rpc, wire.HostCommand{Host: host, Command: command})
	if err == nil && result.Status != 0 {
		err = fmt.Errorf("%s on %s: status %d: %s", command, host, result.Status, text.LastLine(result.Output))
	}
	return result.Output, err
}

// Shell runs a command in a folder of this machine, with kubectl, etcdctl and govc logged in as the harness.
// It returns the output even if the command fails, and ends whatever the command has left running.
func (p *Platform) Shell(ctx context.Context, dir, command string) (string, error) {
	return p.shell(ctx, dir, command, p.steps)
}

func (p *Platform) shell(ctx context.Context, dir, command string, mode Isolation) (string, error) {
	files, err := os.MkdirTemp(p.dir, "shell-")
	if err != nil {
		return "", fmt.Errorf("make a folder for the shell's credentials: %w", err)
	}
	defer os.RemoveAll(files)
	target := p.access.Harness
	target.Kubernetes = &format.Kubernetes{Kubeconfig: filepath.Join(files, "kubeconfig")}
	if err := clientcmd.WriteToFile(*p.kubeconfigFor(ctx), target.Kubernetes.Kubeconfig); err != nil {
		return "", fmt.Errorf("write the command's kubeconfig: %w", err)
	}
	isolation := remediation.Isolation{Mode: mode}
	process, err := remediation.Start(remediation.Config{Command: command, Dir: files, WorkDir: dir, Target: target, Isolation: isolation})
	if err != nil {
		return "", err
	}
	select {
	case <-process.Exited:
		err = process.Err
	case <-ctx.Done():
		err = ctx.Err()
	}
	process.Kill()
	if err == nil {
		return process.Output(), nil
	}
	return process.Output(), fmt.Errorf("%w: %s%s", err, text.LastLine(process.Output()), explainRefusal(process.Refused()))
}

// explainRefusal names the last thing that confinement kept a command from doing. It is empty if there was none.
func explainRefusal(refused []string) string {
	if len(refused) == 0 {
		return ""
	}
	return "; it was confined, and could not " + refused[len(refused)-1] + " (if it needs that, give --isolate=off)"
}

// Arguments are those of a named fault. The platform checks them against the fault's schema.
type Arguments map[string]any

// Inject causes a named fault, which the manual lists with its arguments.
// It returns the subject that a right finding names, if the fault has one.
func (p *Platform) Inject(ctx context.Context, fault string, arguments Arguments) (string, error) {
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return "", fmt.Errorf("encode the arguments of %s: %w", fault, err)
	}
	if described, err := catalogue.Find(fault); err == nil && !slices.Contains(described.Backends, string(Kind)) {
		p.embeddedOnly.Store(true)
	}
	return wire.Inject.Call(ctx, p.rpc, wire.FaultCall{Name: fault, Arguments: encoded})
}
