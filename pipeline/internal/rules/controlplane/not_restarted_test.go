package controlplane

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

// refused is a cluster whose controller-manager and scheduler are both turned away.
func refused() ruletest.Cluster {
	const node = "{apiVersion: v1, kind: Node, metadata: {name: cp, labels: {node-role.kubernetes.io/control-plane: ''}}}"
	return ruletest.Cluster{
		Objects: []string{node, ruletest.Lease("kube-controller-manager", "@60s"), ruletest.Lease("kube-scheduler", "@60s")},
		Paths: map[string]http.HandlerFunc{
			"/metrics": ruletest.Metrics(`apiserver_client_certificate_expiration_seconds_bucket{le="0"} {{n}}`),
		},
	}
}

func TestOnlyAJobWhoseKubeconfigIsRenewedIsRestarted(t *testing.T) {
	g, cluster := NewWithT(t), refused().Start(t)
	host := map[string]fakes.Answer{
		showJobExpiry("kube-controller-manager"): {Output: "notAfter=Jan  2 15:04:05 2020 GMT\n"},
		showJobExpiry("kube-scheduler"):          {Output: "notAfter=Jan  2 15:04:05 2099 GMT\n"},
	}
	fakes.Director{Hosts: map[string]map[string]fakes.Answer{"master/0": host}}.Install(t, cluster.Systems)

	found, err := detectNotRestarted(t.Context(), cluster.Look(t.Context()))
	g.Expect(found, err).To(HaveLen(1))
	g.Expect(found[0].Commands(cluster.Systems)).To(And(
		ContainElement(ContainSubstring("monit start kube-scheduler")), Not(ContainElement(ContainSubstring("controller-manager")))))
}

func TestOnlyAComponentWhoseFileIsRenewedIsRestarted(t *testing.T) {
	const table = "controller-manager.conf   Jan 02, 2025 15:04 UTC   364d   ca   no\n" +
		"scheduler.conf   Jan 02, 2024 15:04 UTC   <invalid>   ca   no\n"
	g, cluster := NewWithT(t), refused().Start(t)
	host := map[string]fakes.Answer{action.CheckExpiration: {Output: table}}
	fakes.Director{Hosts: map[string]map[string]fakes.Answer{"cp": host}}.Install(t, cluster.Systems)
	cluster.Hosts = []format.Host{{Name: "cp"}}

	found, err := detectNotRestarted(t.Context(), cluster.Look(t.Context()))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(found).To(HaveLen(1))
	g.Expect(found[0].Commands(cluster.Systems)).To(ConsistOf(ContainSubstring("crictl ps -q --name kube-controller-manager")))
}
