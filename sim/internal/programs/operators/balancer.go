package operators

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

var balancerKind = schema.GroupVersionKind{Group: "lb.example.com", Version: "v1", Kind: "ExternalLoadBalancer"}

const balancerFinalizer = "lb.example.com/virtual-server"

// reconcileBalancers keeps a virtual server on an appliance for each ExternalLoadBalancer. The appliance is the namespace in
// spec.appliance, and a virtual server is a ConfigMap there. That has no owner, so only the finalizer cleans it up.
var reconcileBalancers = forEach(balancerKind, reconcileBalancer)

func runBalancers(ctx context.Context, p *program.Process) error {
	return keepReconciling(ctx, p, "externalloadbalancer", reconcileBalancers, program.OfKind(balancerKind))
}

func reconcileBalancer(ctx context.Context, c client.Client, balancer *unstructured.Unstructured) error {
	spec, _, err := unstructured.NestedStringMap(balancer.Object, "spec")
	if err != nil {
		return fmt.Errorf("read its spec: %w", err)
	}
	name := balancer.GetNamespace() + "." + balancer.GetName()
	server := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: spec["appliance"], Name: name}}
	if balancer.GetDeletionTimestamp() != nil {
		return release(ctx, c, balancer, server)
	}
	if controllerutil.AddFinalizer(balancer, balancerFinalizer) {
		if err := c.Update(ctx, balancer); err != nil {
			return fmt.Errorf("add the finalizer: %w", err)
		}
	}
	_, err = controllerutil.CreateOrUpdate(ctx, c, server, func() error {
		server.Data = map[string]string{"vip": spec["vip"]}
		return nil
	})
	if err != nil {
		return fmt.Errorf("configure the virtual server: %w", err)
	}
	return nil
}

func release(ctx context.Context, c client.Client, balancer, server client.Object) error {
	if !controllerutil.RemoveFinalizer(balancer, balancerFinalizer) {
		return nil
	}
	if err := c.Delete(ctx, server); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete the virtual server: %w", err)
	}
	if err := c.Update(ctx, balancer); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove the finalizer: %w", err)
	}
	return nil
}
