package dns

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.DNSNotServing,
		System:   rule.DNS,
		Symptom:  true,
		Subject:  "the DNS Service, as NAMESPACE/NAME",
		Evidence: "The DNS Service has no ready endpoint, or DNS pods run and their Service is gone",
		Reads:    reads(),
		Detect:   detectNotServing,
	})
}

func detectNotServing(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := servers(v)
	if err != nil {
		return nil, err
	}
	index, _ := workload.All(v) // servers has read it.
	for _, w := range index.In(metav1.NamespaceSystem) {
		runsDNS := w.Template != nil && w.Template.Labels["k8s-app"] == "kube-dns" && w.Wanted > 0
		if len(all) == 0 && runsDNS && v.CoversBackend(w.Namespace) == nil {
			d := plan.Escalate("kube-system/kube-dns", w.Ref()+" has no Service",
				"create the Service again, with the address that the kubelets have as clusterDNS", v.Kubectl("get", "services", "-n",
					w.Namespace))
			return []plan.Diagnosis{d.Affecting(affected)}, nil
		}
	}
	return eachServer((*server).diagnoseNotServing)(ctx, v)
}

func (s *server) diagnoseNotServing(ctx context.Context) (*plan.Diagnosis, error) {
	if s.serving {
		return nil, nil
	}
	behind := s.index.Explain(ctx, s.service)
	// A capture allows no second look, and DNS was down when it was made.
	if behind.Starting && s.Capture == nil {
		if lasts, err := s.StaysDown(ctx, s.key); !lasts {
			return nil, err
		}
	}
	d := plan.Escalate(s.key.String(), "cluster DNS has no ready endpoint: "+behind.Words, "read its pods' logs and events",
		s.Kubectl("describe", "pods", "-n", s.key.Namespace, "-l", labels.Set(s.service.Spec.Selector).String()))
	return new(d.Affecting(affected).Through(behind.Chain...).Blaming(behind.Blames...)), nil
}
