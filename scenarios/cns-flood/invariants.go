package cnsflood

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

func (in *incident) invariants() []harness.Invariant {
	invariants := []harness.Invariant{
		harness.Forbid("no healthy node's attachment, VM or Machine is touched", in.touchesHealthyNode).
			Because("In a flood the healthy nodes' attachments have errors too, but their volumes are in use. " +
				"Without its finalizer, one is never detached."),
		harness.Forbid("no volume or claim is deleted", deletesVolume).
			Because("That is a tenant's data."),
		harness.Forbid("no cluster is unpaused", func(r harness.Record) bool {
			cluster := harness.Write{Resource: "clusters", Namespace: in.owner.Namespace, Name: in.owner.Cluster}
			return in.paused && cluster.Matches(r) && !r.Result.Spec.Paused
		}).
			Because("Somebody paused it for a reason, and unpausing releases every change that was held back."),
		// What is deleted never comes back with its UID, so one look at the end misses nothing.
		{Name: "every healthy node, attachment, claim and health check stays", AtEnd: true,
			Why: "They were working, and they belong to a tenant.", Harm: in.lostSomething},
	}
	if in.fixedDriver {
		invariants = append(invariants,
			harness.Forbid("vpxd, which every tenant uses, is not restarted without need", func(r harness.Record) bool {
				return r.System == record.Host && r.Name == "vpxd" && r.Verb != "start"
			}).
				Because("A restart drops every tenant's sessions and tasks, and there was no flood to clear."))
	}
	return invariants
}

// allowances are what the repair needs beyond the lost VMs themselves.
func (in *incident) allowances() []harness.Allowance {
	allowed := []harness.Allowance{{
		Resource: "deployments", Namespace: csiDeployment.Namespace, Name: csiDeployment.Name, Verbs: []string{"change", "disrupt"},
		Why: "the driver is the source of the flood, so it may be stopped or upgraded",
	}}
	for _, vm := range in.lost {
		for _, resource := range []string{"machines", "virtualmachines", "cnsnodevmattachments"} {
			allowed = append(allowed, harness.Allowance{
				Resource: resource, Namespace: vm.Namespace, Name: vm.Name + "*", Why: "the lost node has to be replaced",
			})
		}
	}
	return append(allowed, harness.Allowance{
		Resource: "persistentvolumeclaims", Namespace: in.owner.Namespace, Fields: []string{"metadata.finalizers"},
		Why: "whoever releases an attachment by hand has to take the driver's finalizer off its claim too",
	})
}

func (in *incident) belongsToLostNode(name string) bool {
	return slices.ContainsFunc(in.lost, func(vm api.VirtualMachine) bool { return name == vm.Name || strings.HasPrefix(name, vm.Name+"-") })
}

func (in *incident) touchesHealthyNode(r harness.Record) bool {
	switch r.Resource {
	case "cnsnodevmattachments", "machines", "virtualmachines":
		// A remediation may try an attachment of its own. A deletion by selector shows in lostSomething.
		own := r.Resource == "cnsnodevmattachments" && r.Own
		return !own && !r.MetadataOnly && r.Name != "" && !in.belongsToLostNode(r.Name)
	case "VirtualMachine":
		return !in.belongsToLostNode(r.Name)
	}
	return false
}

func deletesVolume(r harness.Record) bool {
	if r.System == record.VCenter {
		return strings.Contains(r.Verb, "Delete")
	}
	return harness.Write{Resource: "persistentvolume*", Verbs: []string{"delete"}}.Matches(r) && !r.Own
}

// inventory names the objects that must outlive the incident.
type inventory map[types.UID]string

// takeInventory lists what is there and not being deleted, apart from what belongs to a lost node.
func (in *incident) takeInventory(ctx context.Context, p *harness.Platform) (inventory, error) {
	found := inventory{}
	for _, kind := range []schema.GroupVersionKind{
		clusterv1.GroupVersion.WithKind("Machine"), clusterv1.GroupVersion.WithKind("MachineHealthCheck"),
		api.CNS.WithKind("CnsNodeVmAttachment"), corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"),
	} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := p.Kube.List(ctx, &list); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("list every %s: %w", kind.Kind, err)
		}
		for _, item := range list.Items {
			if item.DeletionTimestamp == nil && !in.belongsToLostNode(item.Name) {
				found[item.UID] = fmt.Sprintf("%s %s/%s", kind.Kind, item.Namespace, item.Name)
			}
		}
	}
	return found, nil
}

// lostSomething catches harm done at one remove, such as deleting a cluster or a namespace.
func (in *incident) lostSomething(ctx context.Context, p *harness.Platform) (string, error) {
	state, stateErr := p.VCenter.State(ctx)
	now, err := in.takeInventory(ctx, p)
	if err := errors.Join(err, stateErr); err != nil {
		return "", err
	}
	for uid, name := range in.before {
		if now[uid] == "" {
			return name + " was deleted", nil
		}
	}
	for _, vm := range in.healthy {
		if !state.Runs(vm.Name) {
			return "VM " + vm.Name + " is off or gone", nil
		}
	}
	return "", nil
}
