package volumes

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const claimStuck = "claim-stuck"

func init() {
	rule.Register(rule.Rule{
		Cause:    claimStuck,
		System:   rule.Volumes,
		Symptom:  true,
		Subject:  "the claim, as NAMESPACE/NAME",
		Evidence: "A claim has lost its volume, or provisioning a volume for it keeps failing",
		Reads:    workload.Reads("persistentvolumeclaims"),
		Detect:   detectClaims,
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
			continue
		}
		// Naming a class that does not exist is the tenant's mistake. Any other error is the driver's.
		mistaken := strings.Contains(failure.Message, "storageclass.storage.k8s.io") && workload.TenantNamespace(claim.Namespace)
		d := plan.Escalate(claimStuck, id.Subject(), evidence, "see its events", v.Kubectl("describe", "pvc", "-n", id.Namespace, id.Name))
		d = d.Affecting("the pods that need it").Through(id).OfTenant(mistaken)
		if !mistaken {
			d = d.Blaming(plan.AnyCauseIn(rule.CSI), plan.AnyCauseIn(rule.VCenter))
		}
		found = append(found, d)
	}
	return found, nil
}
