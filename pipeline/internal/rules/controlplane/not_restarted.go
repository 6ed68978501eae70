package controlplane

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const notRestarted = "certs-renewed-not-restarted"

func init() {
	rule.Register(rule.Rule{
		Cause:   notRestarted,
		System:  rule.ControlPlane,
		Subject: "kube-controller-manager or kube-scheduler",
		Evidence: "The component's lease has lapsed, and the API server is being shown an expired client certificate while its own is " +
			"valid",
		Remedy:   "Escalate, with the commands that restart a static pod",
		Reads:    []string{"leases.coordination.k8s.io", "pods", "/metrics", "endpointslices.discovery.k8s.io"},
		Explains: []format.Cause{expiredClients},
		Detect:   detectNotRestarted,
	})
}

func detectNotRestarted(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	lapsed, err := lapsedLeases(v)
	if len(lapsed) == 0 {
		return nil, err
	}
	metrics, err := access.APIServerMetrics(v)
	expired := expiredCertificates(metrics)
	if expired == 0 {
		return nil, rule.Optional("whether clients have expired certificates", err)
	}
	for _, lease := range lapsed {
		evidence := fmt.Sprintf("%s, and the API server has been shown an expired client certificate %.0f times", lapseOf(v, lease),
			expired)
		advice := "a process keeps the certificate that it started with. On each control-plane node, check that the files are renewed, " +
			"and then restart it. Deleting its mirror pod restarts nothing, and a new CA would lock out every node"
		manifest := "/etc/kubernetes/manifests/" + lease.Name + ".yaml"
		d := plan.Escalate(notRestarted, lease.Name, evidence, advice,
			"kubeadm certs check-expiration", fmt.Sprintf("mv %s /root/ && sleep 20 && mv /root/%s.yaml %[1]s", manifest, lease.Name))
		found = append(found, d.Affecting("every workload").Through(staticPods(v, lease.Name)...))
	}
	return found, nil
}
