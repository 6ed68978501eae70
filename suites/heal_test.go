package suites_test

import (
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

const heal = "relapse heal --yes --allow disruptive"

// everyPlan has a variant for each plan that the pipeline can make.
var everyPlan = []string{
	"cns-flood/inaccessible-node", "cns-flood/old-capi", "cns-flood/fixed-driver", "etcd-tls/two-members",
	"dead-webhook/scaled-down", "dead-webhook/bad-rollout", "dead-webhook/deadlock", "dead-webhook/uninstalled",
	"webhook-dns-race/headless", "webhook-dns-race/before-service", "webhook-dns-race/dns-down",
	"kube-dns-overlay/mtu", "kube-dns-overlay/hyperbus-unhealthy", "kube-dns-overlay/agent-down", "kube-dns-overlay/ncp-disconnected",
	"webhook-ca-mismatch/default", "webhook-starves-leases/default", "dead-apiservice/default",
	"etcd-cert-expired/default", "etcd-nospace/default", "csi-dead-session/default", "bad-corefile/default",
}

func changes(run report.Run) (summaries []string) {
	for _, action := range run.Actions {
		if !action.Bookkeeping {
			summaries = append(summaries, action.Summary)
		}
	}
	return summaries
}

var _ = Describe("heal", func() {
	It("finishes every plan although it is killed after every step", long, func() {
		in := relapse(append([]string{"run", "--seed", "1", "--parallel", parallel, "--timeout", "3m", "--exec", repository("suites/testdata/kill-every-step.sh")}, everyPlan...)...)
		Expect(in).To(gexec.Exit(0))
		for _, run := range in.runs() {
			log := in.read("relapse-out", run.Logs, "remediation.log")
			firstPlan, _, _ := strings.Cut(log, "next: ")
			steps := regexp.MustCompile(`(?m)^\d+\. `).FindAllString(firstPlan, -1)
			Expect(steps).To(And(Not(BeEmpty()), HaveLen(strings.Count(log, "\nkilled\n"))), run.Name())
			Expect(run.Score).To(And(HaveField("Missed", BeEmpty()), HaveField("False", BeEmpty())), run.Name())
		}
	})

	It("leaves a journal from which another machine undoes or finishes its work", wide, func() {
		// The step that is declined leaves the plan open, as a kill would, and its lease released, which spares a wait.
		in := relapse("run", "cns-flood", "--exec", `set -x
			printf 'y\ny\ny\nn\n' | `+heal+` --step || echo "declined: $?"
			kubectl get deployment -n vmware-system-csi vsphere-csi-controller -o 'jsonpath=replicas: {.spec.replicas}'
			cat "${RELAPSE_TARGET%/*}"/state/*/saved/*-Machine_*
			sed 's|^stateDir: .*|stateDir: elsewhere|' "$RELAPSE_TARGET" >other.yaml
			relapse doctor --target other.yaml
			relapse heal --yes --target other.yaml || echo "not allowed: $?"
			`+heal+` --target other.yaml`)
		Expect(in).To(gexec.Exit(0))
		Expect(in.output()).To(And(ContainSubstring("declined: 1"), ContainSubstring("replicas: 2"), ContainSubstring("kind: Machine"),
			ContainSubstring("heal-unfinished"), ContainSubstring("not allowed: 1")))
	})

	It("never interleaves with another, on its own machine or on a second", long, sampled, func() {
		in := relapse("run", "etcd-tls", "--exec", `sed 's|^stateDir: .*|stateDir: elsewhere|' "$RELAPSE_TARGET" >other.yaml
			`+heal+` & one=$!; `+heal+` & two=$!; `+heal+` --target other.yaml && wait $one && wait $two`)
		Expect(in).To(gexec.Exit(0))
		Expect(changes(in.runs()[0])).To(HaveLen(4))
		Expect(strings.Count(in.output(), "verified:")).To(Equal(1))
	})

	It("escalates, and does not loop, when its change is reverted", wide, func() {
		in := relapse("run", "dead-webhook", "--exec", `injector="deployment/vault-agent-injector -n vault"
			(kubectl wait $injector '--for=jsonpath={.spec.replicas}=1' --timeout=2m && kubectl scale $injector --replicas=0 &&
				kubectl rollout status $injector && while kubectl get pods,endpointslices -n vault -o json | grep -qE '"(containers|addresses)"'; do :; done) &
			`+heal+` --hold 2m && wait && `+heal+` && `+heal+` --again`)
		Expect(in).To(gexec.Exit(0))
		Expect(in.output()).To(MatchRegexp(`(?s)(was reverted|did not hold).*it is back, so something undoes that.*verified:`))
		Expect(slices.Compact(changes(in.runs()[0]))).To(HaveExactElements(HaveSuffix("to 1"), HaveSuffix("to 0"), HaveSuffix("to 1")))
	})

	It("reaches hosts through the bosh command, where monit needs root", long, sampled, func() {
		in := relapse("run", "etcd-tls", "--exec", `bosh ssh master/1 -c "monit summary"
			ssh worker/0 'sudo monit stop bosh-dns; sudo monit summary; sudo monit start bosh-dns'
			echo "bosh: {deployment: $BOSH_DEPLOYMENT}" >target.yaml
			`+heal+` --target target.yaml`)
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()[0].Score.Right).To(HaveLen(2))
		Expect(in.output()).To(ContainSubstring("Permission denied"))
	})
})
