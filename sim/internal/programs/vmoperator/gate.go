package vmoperator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/supervisor/api"
)

// gatekeeper holds a pod until its claims are attached, as the guest's kubelet would.
type gatekeeper struct {
	cached client.Reader
	live   client.Client
	// warned has the UIDs of pods that have had their event.
	warned sync.Map
}

func isVolumeGate(gate corev1.PodSchedulingGate) bool { return gate.Name == api.VolumeGate }

func (g *gatekeeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var pods corev1.PodList
	var attachments api.CnsNodeVmAttachmentList
	podsErr := g.cached.List(ctx, &pods, client.InNamespace(req.Namespace))
	attachmentsErr := g.cached.List(ctx, &attachments, client.InNamespace(req.Namespace))
	err := errors.Join(podsErr, attachmentsErr)
	for _, pod := range pods.Items {
		if err == nil && slices.ContainsFunc(pod.Spec.SchedulingGates, isVolumeGate) {
			err = g.admit(ctx, &pod, attachments.Items)
		}
	}
	return reconcile.Result{}, err
}

func (g *gatekeeper) admit(ctx context.Context, pod *corev1.Pod, attachments []api.CnsNodeVmAttachment) error {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		i := slices.IndexFunc(attachments, func(a api.CnsNodeVmAttachment) bool {
			return a.Spec.VolumeName == volume.PersistentVolumeClaim.ClaimName
		})
		if i >= 0 && attachments[i].Status.Attached {
			continue
		}
		if _, done := g.warned.Load(pod.UID); done || i < 0 || attachments[i].Status.Error == "" {
			return nil
		}
		message := fmt.Sprintf("AttachVolume.Attach failed for volume %q : %s", volume.Name, attachments[i].Status.Error)
		err := g.live.Create(ctx, kube.Warning(pod, "Pod", "attachdetach-controller", "FailedAttachVolume", message))
		if err == nil {
			g.warned.Store(pod.UID, true)
		}
		return err
	}
	pod.Spec.SchedulingGates = slices.DeleteFunc(pod.Spec.SchedulingGates, isVolumeGate)
	return g.live.Update(ctx, pod)
}
