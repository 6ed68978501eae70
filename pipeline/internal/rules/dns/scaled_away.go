package dns

import (
	"context"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:     format.ClusterDNSDown,
		System:    rule.DNS,
		Subject:   "the DNS Service, as NAMESPACE/NAME",
		Evidence:  "The Deployment behind the DNS Service has no replicas. On GKE, `kube-dns-autoscaler` must have some",
		Remedy:    "Scale it to the replicas that it had, or else by the cluster's size, unless it is at zero on purpose",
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
	nodes, _ := access.Nodes(s.View) // The index has read them.
	zero := rule.AtZero{Service: s.key, Deployment: deployment, Replicas: replicasFor(nodes)}
	d, err := zero.Diagnose(ctx, s.View, s.key.String(), "cluster DNS has no pod")
	return new(d.Affecting(affected).Through(s.index.ChainOf(s.service)...)), err
}

// replicasFor follows the usual parameters of the DNS autoscaler, which give a replica to each 16 nodes or 256 cores,
// and two to a cluster of several nodes:
// https://kubernetes.io/docs/tasks/administer-cluster/dns-horizontal-autoscaling/
func replicasFor(nodes []*corev1.Node) int32 {
	var cores float64
	for _, node := range nodes {
		cores += node.Status.Allocatable.Cpu().AsApproximateFloat64()
	}
	return int32(math.Ceil(max(float64(len(nodes))/16, cores/256, float64(min(len(nodes), 2)))))
}
