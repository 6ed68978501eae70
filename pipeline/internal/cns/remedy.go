package cns

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// The driver has this name on every Supervisor.
var driver = action.Key{Namespace: "vmware-system-csi", Name: "vsphere-csi-controller"}

// remedy adds the steps to a diagnosis, or hands it over if the target lacks something that they need.
func (s *supervisor) remedy(ctx context.Context, d plan.Diagnosis, lost []action.Node, flood bool) (plan.Diagnosis, error) {
	deployments, err := s.Deployments()
	checks, checksErr := access.ListCustom[action.MachineFields](ctx, s.kube, action.CAPI, "MachineHealthCheck")
	if !knowsAnnotation(deployments) {
		checks = nil
	}
	for _, node := range lost {
		unregister := plan.Do(action.Unregister{VM: node.VM}, "remove VM "+node.VM.Name+" from the inventory", "its Machine cannot go while it is there; unregistering keeps its disks").Disrupting()
		d.Steps = append(d.Steps, replaceMachine(node, s.machines[cmp.Or(node.VM.UUID, node.VM.Name)], checks), unregister,
			plan.Do(action.Revoke{VM: node.VM}, "leave no permission on "+node.VM.Name, "unregistering may have needed one").Undoing(unregister),
			plan.Do(action.Release{Node: node}, "release the attachments of "+node.VM.Name, "there is no VM left to detach them from").Disrupting())
	}
	i := slices.IndexFunc(deployments[driver.Namespace], func(d *appsv1.Deployment) bool { return d.Name == driver.Name })
	if err := cmp.Or(err, checksErr); err != nil || i < 0 {
		return d.HandOver(s.Systems, "the CSI controller or the health checks could not be read"), err
	}
	replicas, appliances := *deployments[driver.Namespace][i].Spec.Replicas, s.HostsOf(format.RoleVCenter)
	// A driver that somebody has already stopped still has to come back.
	start := plan.Do(action.Scale{Deployment: driver, To: max(replicas, 1)}, fmt.Sprintf("scale the CSI controller back to %d", max(replicas, 1)), "the cause is gone").Lasting()
	if flood {
		appliance := append(appliances, format.Host{Name: "root@VCENTER"})[0].Name
		stop := plan.Do(action.Scale{Deployment: driver, From: replicas}, "stop the CSI controller", "it would restore finalizers and refill the queue").Lasting()
		stopVPXD := plan.Do(action.VPXD{Host: appliance}, "stop vpxd", "only a restart frees the slots of abandoned operations").Disrupting()
		d.Steps = slices.Concat([]plan.Step{stop}, d.Steps, []plan.Step{
			stopVPXD, plan.Do(action.VPXD{Host: appliance, Run: true}, "start vpxd", "every tenant needs it").Undoing(stopVPXD), start.Undoing(stop)})
	} else if replicas == 0 {
		d.Steps = append(d.Steps, start)
	}
	d.Steps = append(d.Steps, plan.Do(action.AwaitNodes{Nodes: lost, Driver: driver, Flood: flood}, "wait for the new nodes", "their volumes attaching is the proof").Lasting())
	if !flood {
		return d, nil
	} else if len(appliances) == 0 {
		return d.HandOver(s.Systems, "the target has no host with role vcenter to restart vpxd on"), nil
	} else if _, err := (action.VPXD{Host: appliances[0].Name}).Needed(ctx, s.Systems); err != nil {
		// Found out half-way, this would leave the Machines replaced and the flood going.
		return d.HandOver(s.Systems, "the appliance cannot be reached to restart vpxd"), err
	}
	return d, nil
}

// knowsAnnotation reports whether Cluster API is v1.7 or later.
func knowsAnnotation(deployments map[string][]*appsv1.Deployment) bool {
	for _, inNamespace := range deployments {
		for _, d := range inNamespace {
			if d.Labels[action.CAPI+"/provider"] == "cluster-api" {
				image, _, _ := strings.Cut(d.Spec.Template.Spec.Containers[0].Image, "@")
				v, err := version.ParseGeneric(image[strings.LastIndex(image, ":")+1:])
				return err == nil && v.AtLeast(version.MajorMinor(1, 7))
			}
		}
	}
	return false
}

// replaceMachine prefers the annotation, which goes through the cluster's own health check.
func replaceMachine(node action.Node, machine object, checks []object) plan.Step {
	covered := slices.ContainsFunc(checks, func(check object) bool {
		selector, err := metav1.LabelSelectorAsSelector(&check.Fields.Spec.Selector)
		return err == nil && check.Namespace == machine.Namespace && check.Fields.Spec.ClusterName == node.Cluster &&
			!check.Fields.Paused() && selector.Matches(labels.Set(machine.Fields.Metadata.Labels))
	})
	if covered {
		return plan.Do(action.ReplaceMachine{Node: node}, "mark Machine "+machine.Name+" for remediation", "Cluster API then replaces it")
	}
	return plan.Do(action.ReplaceMachine{Node: node, Delete: true}, "delete Machine "+machine.Name, "the annotation needs Cluster API v1.7 and a health check that covers it")
}
