package volumes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "claim-stuck",
		System:  rule.Volumes,
		Symptom: true,
		Subject: "the claim, as NAMESPACE/NAME",
		Evidence: "A claim has lost its volume, provisioning a volume for it keeps failing, or its provisioner has not answered in " +
			"five minutes",
		Reads:  workload.Reads("persistentvolumeclaims"),
		Detect: detectClaims,
	})
}

func detectClaims(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	claims, claimsErr := access.Claims(v)
	index, indexErr := workload.All(v)
	if err := errors.Join(claimsErr, indexErr); err != nil {
		return nil, err
	}
	for _, claim := range claims {
		id := workload.ObjectOf("PersistentVolumeClaim", claim)
		failure, failed := index.LastWarning(id, "ProvisioningFailed")
		var evidence string
		switch {
		case claim.Status.Phase == corev1.ClaimLost:
			evidence = "its volume " + claim.Spec.VolumeName + " is gone"
		case claim.Status.Phase == corev1.ClaimPending && failed &&
			(failure.Count >= 3 || v.Since(claim.CreationTimestamp.Time) > time.Minute):
			evidence = "it is Pending: " + failure.Message
		default:
			evidence, err = unanswered(v, claim)
			if err != nil {
				return found, err
			}
		}
		if evidence == "" {
			continue
		}
		// Naming a class that does not exist is the tenant's mistake. Any other error is the driver's.
		mistaken := strings.Contains(evidence, "storageclass.storage.k8s.io") && workload.TenantNamespace(claim.Namespace)
		d := plan.Escalate(id.Subject(), evidence, "see its events", v.Kubectl("describe", "pvc", "-n", id.Namespace, id.Name))
		d = d.Affecting("the pods that need it").Through(id).OfTenant(mistaken)
		if !mistaken {
			d = d.Blaming(plan.AnyCauseIn(rule.CSI), plan.AnyCauseIn(rule.VCenter))
		}
		found = append(found, d)
	}
	return found, nil
}

// The annotations with which controller-manager and the scheduler hand a claim to its provisioner.
const (
	provisionerAnnotation  = "volume.kubernetes.io/storage-provisioner"
	selectedNodeAnnotation = "volume.kubernetes.io/selected-node"
)

// request is what a claim's Normal events say of its provisioning.
type request struct {
	asked    time.Time
	answered bool
}

var requests = access.FromCluster(func(ctx context.Context, v *access.View) (map[client.ObjectKey]request, error) {
	all := map[client.ObjectKey]request{}
	err := access.Each(ctx, v.Kube, &corev1.EventList{}, func(event *corev1.Event) {
		key := client.ObjectKey{Namespace: event.InvolvedObject.Namespace, Name: event.InvolvedObject.Name}
		r := all[key]
		switch {
		case event.Reason == "Provisioning":
			r.answered = true
		case event.Reason == "ExternalProvisioning" && event.FirstTimestamp.After(r.asked):
			r.asked = event.FirstTimestamp.Time
		}
		all[key] = r
	}, client.MatchingFields{"involvedObject.kind": "PersistentVolumeClaim"})
	return all, err
})

// unanswered describes a claim whose provisioner has not begun to work on it. It is empty for any other claim.
func unanswered(v *access.View, claim *corev1.PersistentVolumeClaim) (string, error) {
	provisioner, since := claim.Annotations[provisionerAnnotation], claim.CreationTimestamp.Time
	waits := claim.Status.Phase == corev1.ClaimPending && claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil
	// Filling a volume from a source can take longer than events are kept.
	if !waits || provisioner == "" || claim.Spec.DataSourceRef != nil || v.Since(since) < patience {
		return "", nil
	}
	all, err := requests(v)
	if err != nil {
		return "", err
	}
	r := all[client.ObjectKeyFromObject(claim)]
	// A claim that has waited for its first pod can be much older than the request for its volume.
	if r.answered || r.asked.IsZero() && claim.Annotations[selectedNodeAnnotation] != "" {
		return "", nil
	}
	if r.asked.After(since) {
		since = r.asked
	}
	if v.Since(since) < patience {
		return "", nil
	}
	return fmt.Sprintf("it is Pending, and its provisioner %s has not answered for %s", provisioner, rule.Age(v.Since(since))), nil
}
