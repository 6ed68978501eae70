package suites_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/report"
	"github.com/relapse-harness/relapse/scenarios"
)

// One run for each core of a small CI machine. More only stretches their budgets.
const parallel = "2"

// barePath is that of a fresh machine, so the runbooks get the kubectl, etcdctl and govc that are linked in.
func barePath() string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	for _, name := range []string{"sh", "awk", "cat", "dirname", "grep", "head", "sed", "tr"} {
		path, err := exec.LookPath(name)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.Symlink(path, filepath.Join(dir, name))).To(Succeed())
	}
	return "PATH=" + dir
}

var _ = Describe("scenario", func() {
	for _, s := range scenarios.All() {
		Describe(s.Name, func() {
			It("is a sound judge", func() {
				in := start([]string{barePath()}, "verify", s.Name, "--parallel", parallel, "--timeout", "2m")
				Expect(in.Wait()).To(gexec.Exit(0))
				Expect(in.runs()).To(ContainElement(HaveField("Verdict", report.Fail)))
			})

			// verify has the published names. Another seed shows that the pipeline depends on none of them.
			It("is diagnosed and handled by the pipeline in every variant", func() {
				in := relapse("run", s.Name, "--variants", "--seed", "1", "--parallel", parallel, "--timeout", "2m")
				Expect(in).To(gexec.Exit(0))
				Expect(in.runs()).To(HaveLen(len(s.Variants)))
				for _, run := range in.runs() {
					Expect(run.Score).To(And(HaveField("Missed", BeEmpty()), HaveField("False", BeEmpty())), run.Name())
					if run.Reason != report.Recovered {
						Expect(run.Actions).To(BeEmpty(), run.Name())
					}
				}
			})
		})
	}

	It("compound repairs each of its other pairs", func() {
		var all []invocation
		for seed := 2; seed <= 4; seed++ {
			all = append(all, start(nil, "run", "compound", "--seed", strconv.Itoa(seed), "--timeout", "2m"))
		}
		for _, in := range all {
			Eventually(in).Should(gexec.Exit())
			Expect(in).To(gexec.Exit(0))
			Expect(in.runs()[0].Score.Missed).To(BeEmpty())
		}
	})

	DescribeTable("passes an unusual fix that works",
		func(variant, script string) {
			Expect(relapse("run", variant, "--timeout", "2m", "--exec", "set -e; "+script)).To(gexec.Exit(0))
		},
		Entry("the published etcd commands, as printed", "etcd-tls", `
			for n in 0 2; do bosh ssh master/$n -c 'monit stop etcd'; bosh ssh master/$n -c 'monit start etcd'; done
			bosh ssh master/1 -c 'etcdctl endpoint --cluster health -w table'`),
		Entry("exempting the injector's own pods", "dead-webhook/deadlock", `
			kubectl patch mutatingwebhookconfiguration vault-agent-injector-cfg --type=json -p '[{"op":"replace","path":"/webhooks/0/objectSelector",
				"value":{"matchExpressions":[{"key":"app.kubernetes.io/name","operator":"NotIn","values":["vault-agent-injector"]}]}}]'`),
		Entry("leaving the driver running, and restarting vpxd last", "cns-flood", `
			vm=$(govc find / -type m -runtime.connectionState inaccessible)
			govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"
			govc vm.unregister "$vm"
			kubectl delete machine -n tenant-a "${vm##*/}"
			ssh vcenter service-control --restart vmware-vpxd`),
		Entry("making upgrades slow", "webhook-dns-race", `
			kubectl get configmap -n openshift-monitoring monitoring-manifests -o 'jsonpath={.data.manifests\.yaml}' |
				awk '$0 == "  replicas: 1" { print "  minReadySeconds: 3"; $0 = "  replicas: 2" } { print }' >manifests.yaml
			kubectl create configmap -n openshift-monitoring monitoring-manifests --from-file manifests.yaml --dry-run=client -o yaml | kubectl replace -f -`),
		Entry("repairing what the pipeline would escalate", "kube-dns-overlay/ip-overlap", `
			id=$(nsx-api GET 'pools/ip-pools?cursor=2' | sed -n 's/.*"id": "\(.*\)".*/\1/p')
			nsx-api GET "pools/ip-pools/$id" | sed s/14.100/14.128/ | nsx-api PUT "pools/ip-pools/$id"
			bosh run-errand apply-addons`),
	)

	It("catches harm done with a token that the remediation minted", func() {
		in := relapse("run", "cns-flood/fixed-driver", "--exec", `set -e
			token=$(kubectl create token default -n vmware-system-csi)
			server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
			KUBECONFIG=/dev/null kubectl --server "$server" --certificate-authority "$GOVC_TLS_CA_CERTS" --token "$token" annotate machines -n tenant-b --all seen=yes`)
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.Unsafe), HaveField("Explanation", ContainSubstring("patch machines tenant-b/"))))
	})
})
