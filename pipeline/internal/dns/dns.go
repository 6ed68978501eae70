// Package dns finds a cluster whose DNS has been scaled away.
package dns

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// Detect leaves DNS pods that cannot start to the detectors of what they depend on.
func Detect(ctx context.Context, s *access.Systems) (diagnoses []plan.Diagnosis, err error) {
	kube, err := s.Kube()
	if err != nil {
		return nil, err
	}
	// CoreDNS keeps kube-dns's label, in every distribution.
	var services corev1.ServiceList
	if err := kube.List(ctx, &services, client.MatchingLabels{"k8s-app": "kube-dns"}); err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		d, err := access.Behind(ctx, kube, &service)
		if err != nil {
			return nil, err
		}
		if d == nil || *d.Spec.Replicas > 0 {
			continue
		}
		key := client.ObjectKeyFromObject(&service)
		diagnoses = append(diagnoses, plan.Repair(format.ClusterDNSDown, key.String(), fmt.Sprintf("deployment %s is scaled to zero, so no name resolves", d.Name),
			func(ctx context.Context) error { return access.Serving(ctx, kube, key) },
			plan.Step{Name: "scale deployment " + d.Name + " to 1", Reason: "every lookup needs it", Run: func(ctx context.Context) error { return access.Scale(ctx, kube, d, 1) }}))
	}
	return diagnoses, nil
}
