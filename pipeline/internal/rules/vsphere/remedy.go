package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// remedy replaces some nodes, and ends their flood if mayRestart is true. It hands over if the target lacks something that it needs.
// It leaves the attachments to the driver, which lets go of them and of their claims once the VM is gone:
// https://github.com/kubernetes-sigs/vsphere-csi-driver/tree/master/pkg/syncer/cnsoperator/controller/cnsnodevmattachment
func (s *supervisor) remedy(ctx context.Context, nodes []lostNode, mayRestart bool) (plan.Diagnosis, error) {
	annotates, releaseErr := s.knowsAnnotation()
	d := plan.Diagnosis{Affected: s.affected(nodes...)}
	await := action.AwaitNodes{Driver: driver}
	for _, lost := range nodes {
		node := action.Node{VM: lost.VM, Machine: lost.machine.Ref, Cluster: lost.cluster().Name}
		await.Nodes = append(await.Nodes, node)
		unregister := plan.Do(action.Unregister{VM: node.VM}, "remove VM "+lost.Name+" from the inventory",
			"its Machine cannot go while it is there; unregistering keeps its disks").Disrupting()
		revoke := plan.Do(action.Revoke{VM: node.VM}, "leave no permission on "+lost.Name, "unregistering may have needed one")
		replace := replaceMachine(node, annotates && s.capi.Watched(lost.machine))
		d = d.And(plan.Repair(lost.Name, s.evidence(lost), replace, unregister, revoke.Undoing(unregister))).Through(s.chain(lost)...)
	}
	state, driverErr := inspectDriver(s.View)
	if errors.Is(driverErr, access.ErrNotConfigured) {
		return d.HandOver(s.Systems, "this cluster has no CSI controller to let go of its volumes"), releaseErr
	}
	if err := cmp.Or(driverErr, releaseErr); err != nil {
		return d.HandOver(s.Systems, "the CSI controller or the release of Cluster API could not be read"), err
	}
	running := ptr.Deref(state.deployment.Spec.Replicas, 1)
	start := startDriver(state.deployment)
	host, hostKnown := appliance(s.Systems)
	await.Flood = mayRestart && s.floods(ctx, state)
	switch {
	case await.Flood:
		stop := plan.Do(action.Scale{Deployment: driver, From: running}, "stop the CSI controller", "it would refill the queue").Lasting()
		stopVPXD := plan.Do(action.VPXD{Host: host}, "stop vpxd", "only a restart frees the slots of abandoned operations").Disrupting()
		startVPXD := plan.Do(action.VPXD{Host: host, Run: true}, "start vpxd", "every tenant needs it")
		d.Steps = slices.Concat([]plan.Step{stop}, d.Steps, []plan.Step{stopVPXD, startVPXD.Undoing(stopVPXD), start.Undoing(stop)})
	case running == 0:
		d.Steps = append(d.Steps, start)
	}
	d.Steps = append(d.Steps, plan.Do(await, "wait for the new nodes", "the driver letting go of the old ones is the proof").Lasting())
	if !await.Flood {
		return d, nil
	}
	if !hostKnown {
		return d.HandOver(s.Systems, "the target has no host with role vcenter to restart vpxd on"), nil
	}
	// Found out half-way, this would leave the Machines replaced and the flood going.
	_, err := action.VPXD{Host: host}.Prepare(ctx, s.Systems)
	if err != nil {
		return d.HandOver(s.Systems, "the appliance cannot be reached to restart vpxd"), err
	}
	return d, nil
}

// startDriver also brings back a driver that somebody has already stopped.
func startDriver(d *appsv1.Deployment) plan.Step {
	replicas, reason := cmp.Or(ptr.Deref(d.Spec.Replicas, 1), action.StoppedFrom(d)), "the cause is gone"
	if replicas == 0 {
		replicas, reason = 1, "the cause is gone; nothing says how many replicas it had, so raise that if it had more"
	}
	title := fmt.Sprint("scale the CSI controller back to ", replicas)
	return plan.Do(action.Scale{Deployment: driver, To: replicas}, title, reason).Lasting()
}

// floods is false for errors that are left from a burst that has ended: the driver is running, and has logged none for a minute.
func (s *supervisor) floods(ctx context.Context, state *driverState) bool {
	if len(s.overloaded) == 0 {
		return false
	}
	if state.deployment.Status.AvailableReplicas == 0 {
		return true
	}
	for _, pod := range state.pods {
		times, err := logged(ctx, s.View, pod, action.Overloaded, time.Minute)
		if err != nil || len(times) > 0 {
			return true
		}
	}
	return false
}

// knowsAnnotation is true if Cluster API is v1.7 or later, and so knows the remediate-machine annotation.
func (s *supervisor) knowsAnnotation() (bool, error) {
	deployments, err := access.Deployments(s.View)
	for _, d := range deployments {
		if d.Labels[action.CAPI+"/provider"] != "cluster-api" {
			continue
		}
		image, _, _ := strings.Cut(d.Spec.Template.Spec.Containers[0].Image, "@")
		release, err := version.ParseGeneric(image[strings.LastIndex(image, ":")+1:])
		if err == nil && release.AtLeast(version.MajorMinor(1, 7)) {
			return true, nil
		}
	}
	return false, err
}

// replaceMachine prefers the annotation, which goes through the cluster's own health check.
func replaceMachine(node action.Node, annotate bool) plan.Step {
	if annotate {
		return plan.Do(action.ReplaceMachine{Node: node}, "mark Machine "+node.Machine.Name+" for remediation", "Cluster API then replaces it")
	}
	return plan.Do(action.ReplaceMachine{Node: node, Delete: true}, "delete Machine "+node.Machine.Name,
		"the annotation needs Cluster API v1.7 and a health check that covers it")
}
