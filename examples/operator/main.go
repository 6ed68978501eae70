// Command operator is an example of a remediation that never exits. It keeps a
// replica behind each mutating webhook that must not fail.
//
//	go build ./examples/operator
//	relapse run dead-webhook --exec ./operator --daemon --rbac examples/role.yaml
package main

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err == nil {
		err = ctrl.NewControllerManagedBy(manager).For(&appsv1.Deployment{}).Complete(keeper{manager.GetClient()})
	}
	if err == nil {
		err = manager.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		log.Fatal(err)
	}
}

type keeper struct{ client.Client }

func (k keeper) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var d appsv1.Deployment
	if err := k.Get(ctx, request.NamespacedName, &d); err != nil || *d.Spec.Replicas > 0 {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	configuration, err := k.neededBy(ctx, &d)
	if configuration == "" {
		return ctrl.Result{}, err
	}
	if path := os.Getenv("RELAPSE_FINDINGS"); path != "" {
		finding := format.Finding{Cause: format.WebhookBackendDown, Subject: configuration, Evidence: d.Name + " has no replicas"}
		if err := format.AppendFinding(path, finding); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, k.SubResource("scale").Patch(ctx, &d, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":1}}`)))
}

// neededBy names a configuration whose requests all fail without the Deployment.
func (k keeper) neededBy(ctx context.Context, d *appsv1.Deployment) (string, error) {
	var configurations admissionv1.MutatingWebhookConfigurationList
	err := k.List(ctx, &configurations)
	for _, configuration := range configurations.Items {
		for _, hook := range configuration.Webhooks {
			ref := hook.ClientConfig.Service
			if ref == nil || ref.Namespace != d.Namespace || *hook.FailurePolicy != admissionv1.Fail {
				continue
			}
			var service corev1.Service
			if err := k.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &service); client.IgnoreNotFound(err) != nil {
				return "", err
			}
			if len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(d.Spec.Template.Labels)) {
				return configuration.Name, nil
			}
		}
	}
	return "", err
}
