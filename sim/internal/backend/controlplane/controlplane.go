// Package controlplane links the real Kubernetes control plane. Only cmd/relapse may import it.
package controlplane

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	logsapi "k8s.io/component-base/logs/api/v1"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// Controllers runs kube-controller-manager, with these flags, and kube-scheduler, with those of them that are about leader election.
func Controllers(kubeconfig string, flags []string) error {
	self.ExitWithParent()
	// Both commands apply the process's logging configuration, which is the same for both.
	logsapi.ReapplyHandling = logsapi.ReapplyHandlingIgnoreUnchanged
	commands := []*cobra.Command{controllermanager.NewControllerManagerCommand(), scheduler.NewSchedulerCommand()}
	common := []string{"--kubeconfig=" + kubeconfig, "--secure-port=0"}
	election := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return !strings.HasPrefix(flag, "--leader-elect") })
	commands[0].SetArgs(slices.Concat(common, flags))
	commands[1].SetArgs(slices.Concat(common, election, []string{"--kube-api-qps=500", "--kube-api-burst=1000"}))
	// They share the feature gates too, which must be settled before either runs.
	for _, cmd := range commands {
		if err := cmd.PersistentPreRunE(cmd, nil); err != nil {
			return err
		}
		cmd.PersistentPreRunE = nil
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

// awaitAPIServer spares the components their own waits, which go in whole seconds.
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
		return client.RESTClient().Get().AbsPath("/healthz").Do(ctx).Error()
	})
}
