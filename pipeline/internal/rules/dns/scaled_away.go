package dns

import (
	"context"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:     format.ClusterDNSDown,
		System:    rule.DNS,
		Subject:   "the DNS Service, as NAMESPACE/NAME",
		Evidence:  "The Deployment behind the DNS Service has no replicas. On GKE, `kube-dns-autoscaler` must have some",
		Remedy:    "Scale it to 1, unless it is at zero on purpose",
		Reads:     reads(),
		DependsOn: []rule.System{rule.Etcd},
		Detect:    eachServer((*server).diagnoseScaledAway),
	})
}

func (s *server) diagnoseScaledAway(ctx context.Context) (*plan.Diagnosis, error) {
	deployment, err := s.Behind(s.service)
	if deployment == nil || !s.scaledAway() {
		return nil, err
	}
	zero := rule.AtZero{Service: s.key, Deployment: deployment}
	d, err := zero.Diagnose(ctx, s.View, format.ClusterDNSDown, s.key.String(), "no name resolves")
	return new(d.Affecting(affected).Through(s.index.ChainOf(s.service)...)), err
}
