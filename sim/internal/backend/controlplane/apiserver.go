package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// APIServer runs kube-apiserver with these flags.
func APIServer(args []string) error {
	self.ExitWithParent()
	shareEtcdConnections()
	ctx := context.Background()
	o := options.NewServerRunOptions()
	flags := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for _, set := range o.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := o.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	if os.Getenv(self.HeldPort) == "true" {
		held, err := net.FileListener(os.NewFile(3, "port"))
		if err != nil {
			return fmt.Errorf("take over the port: %w", err)
		}
		o.SecureServing.Listener = held
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	complete, err := o.Complete(ctx)
	if err != nil {
		return fmt.Errorf("complete the options: %w", err)
	}
	complete.InformerName, err = cache.NewInformerName("kube-apiserver")
	if err := errors.Join(append(complete.Validate(), err)...); err != nil {
		return err
	}
	config, err := app.NewConfig(complete)
	if err != nil {
		return fmt.Errorf("configure the server: %w", err)
	}
	generic := config.KubeAPIs.ControlPlane.Generic
	generic.SkipOpenAPIInstallation = true
	guard := hostPathGuard{admission.NewHandler(admission.Create, admission.Update)}
	ledger, err := newLedger()
	if err != nil {
		return err
	}
	generic.AdmissionControl = admission.NewChainHandler(generic.AdmissionControl, guard, ledger,
		noHistory{admission.NewHandler(admission.Create)})
	if os.Getenv(self.NewCluster) == "true" {
		if err := storeDefaults(ctx, generic, complete.Etcd.StorageConfig.Transport); err != nil {
			return fmt.Errorf("store the default objects: %w", err)
		}
	}
	completed, err := config.Complete()
	if err != nil {
		return fmt.Errorf("complete the configuration: %w", err)
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return fmt.Errorf("create the server: %w", err)
	}
	builtIn := chain.GenericAPIServer.NextDelegate().(*server.GenericAPIServer)
	serveOpenAPILater(builtIn, generic)
	warnOfAbsentObjects(builtIn, ledger)
	serveComponentStatuses(builtIn, complete.Etcd.StorageConfig)
	if err := serveResourceMetrics(builtIn, chain.APIRegistrationInformers.Apiregistration().V1().APIServices().Informer()); err != nil {
		return err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return fmt.Errorf("prepare the server: %w", err)
	}
	return prepared.Run(ctx)
}
