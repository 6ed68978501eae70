// Package controlplane links the real Kubernetes control plane. Only cmd/relapse may import it.
package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	logsapi "k8s.io/component-base/logs/api/v1"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

var constructors = map[string]func() *cobra.Command{
	self.ControllerManager: controllermanager.NewControllerManagerCommand,
	self.Scheduler:         func() *cobra.Command { return scheduler.NewSchedulerCommand() },
}

// Controllers runs kube-controller-manager, kube-scheduler or both, until one ends. Each name in args is followed by its flags.
func Controllers(args []string) error {
	self.ExitWithParent()
	// Both commands apply the process's logging configuration, which is the same for both.
	logsapi.ReapplyHandling = logsapi.ReapplyHandlingIgnoreUnchanged
	var commands []*cobra.Command
	var kubeconfig string
	for len(args) > 0 {
		name := args[0]
		if constructors[name] == nil {
			return fmt.Errorf("%q is not a component of the control plane", name)
		}
		flags := args[1:]
		next := slices.IndexFunc(flags, func(arg string) bool { return !strings.HasPrefix(arg, "--") })
		if next >= 0 {
			flags = flags[:next]
		}
		args = args[1+len(flags):]
		kubeconfig = kubeconfigIn(flags)
		cmd := constructors[name]()
		cmd.SetArgs(flags)
		cmd.SilenceUsage = true
		commands = append(commands, cmd)
	}
	if err := settleFeatureGates(commands); err != nil {
		return err
	}
	if err := awaitAPIServer(kubeconfig); err != nil {
		return err
	}
	ended := make(chan error)
	for _, cmd := range commands {
		go func() { ended <- cmd.Execute() }()
	}
	return <-ended
}

// settleFeatureGates is for commands that share a process, and so its feature gates.
func settleFeatureGates(commands []*cobra.Command) error {
	for _, cmd := range commands {
		if err := cmd.PersistentPreRunE(cmd, nil); err != nil {
			return err
		}
		cmd.PersistentPreRunE = nil
	}
	return nil
}

// kubeconfigIn is empty for the API server's flags.
func kubeconfigIn(flags []string) string {
	for _, flag := range flags {
		if path, ok := strings.CutPrefix(flag, "--kubeconfig="); ok {
			return path
		}
	}
	return ""
}

// awaitAPIServer spares the components their own waits, which go in whole seconds.
// It does not wait out a bad certificate, so that the components report that themselves.
func awaitAPIServer(kubeconfig string) error {
	config, err := kube.Config(kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return poll.Until(context.Background(), func(ctx context.Context) error {
		err := client.RESTClient().Get().AbsPath("/healthz").Do(ctx).Error()
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if untrusted || apierrors.IsUnauthorized(err) {
			fmt.Fprintln(os.Stderr, "Failed to reach the API server:", err)
			return nil
		}
		return err
	})
}
