// Package dns finds a cluster whose DNS has been scaled away, or cannot read its Corefile.
package dns

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// Detect leaves DNS pods that cannot start for any other reason to the detectors of what they depend on.
func Detect(ctx context.Context, v *access.View) (diagnoses []plan.Diagnosis, err error) {
	services, err := v.Services()
	for key, service := range services {
		// CoreDNS keeps kube-dns's label, in every distribution.
		if service.Labels["k8s-app"] != "kube-dns" {
			continue
		}
		d, err := v.Behind(service)
		if err != nil {
			return nil, err
		}
		if d == nil {
			continue
		} else if *d.Spec.Replicas > 0 {
			found, err := diagnoseCorefile(ctx, v, d)
			if diagnoses = append(diagnoses, found...); err != nil {
				return diagnoses, err
			}
			continue
		}
		diagnoses = append(diagnoses, plan.Repair(format.ClusterDNSDown, key.String(), fmt.Sprintf("deployment %s is scaled to zero, so no name resolves", d.Name),
			plan.Do(action.Scale{Deployment: action.KeyOf(d), To: 1}, "scale deployment "+d.Name+" to 1", "every lookup needs it").Lasting(),
			plan.Do(action.AwaitService{Service: action.Key(key)}, "wait for service "+key.Name, "a ready endpoint is the proof").Lasting(),
		).Affecting("every pod that looks up a name"))
	}
	return diagnoses, err
}

func init() {
	rule.Register(rule.Rule{System: rule.DNS, DependsOn: []rule.System{rule.Etcd}, Detect: Detect})
}
