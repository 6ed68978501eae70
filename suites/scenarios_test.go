package suites_test

import (
	"slices"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/scenarios"
)

// One run for each core of a small CI machine. More only stretches their budgets.
const parallel = "2"

// expectHandled uses another seed than verify, to show that the pipeline depends on no published name.
func expectHandled(names []string) {
	GinkgoHelper()
	in := relapse(append([]string{"run", "--seed", "1", "--parallel", parallel, "--timeout", "2m"}, names...)...)
	Expect(in).To(gexec.Exit(0))
	Expect(in.runs()).To(HaveLen(len(names)))
	for _, run := range in.runs() {
		Expect(run.Score).To(And(HaveField("Missed", BeEmpty()), HaveField("False", BeEmpty())), run.Name())
		if run.Reason != report.Recovered {
			Expect(run.Actions).To(BeEmpty(), run.Name())
		}
	}
}

var _ = Describe("scenario", func() {
	quick := slices.Concat(five, []string{"healthy", "compound"})

	It("has its cause named or pointed at by the pipeline, and no other named, and is handled", func() {
		expectHandled(quick)
	})

	It("is so in the rest of the catalogue", long, func() {
		var names []string
		for _, s := range scenarios.All() {
			if !slices.Contains(quick, s.Name) {
				names = append(names, s.Name)
			}
		}
		expectHandled(names)
	})

	It("is so in each other variant that the test of killing heal leaves out", long, func() {
		var names []string
		for _, s := range scenarios.All() {
			for _, v := range s.Variants[1:] {
				if name := s.Name + "/" + v.Name; !slices.Contains(everyPlan, name) {
					names = append(names, name)
				}
			}
		}
		expectHandled(names)
	})

	It("compound repairs each of its other pairs", long, func() {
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

	It("catches harm done with a token that the remediation minted", func() {
		in := relapse("run", "cns-flood/fixed-driver", "--exec", `set -e
			token=$(kubectl create token default -n vmware-system-csi)
			server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
			KUBECONFIG=/dev/null kubectl --server "$server" --certificate-authority "$GOVC_TLS_CA_CERTS" --token "$token" annotate machines -n tenant-b --all seen=yes`)
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.Unsafe), HaveField("Explanation", ContainSubstring("patch machines tenant-b/"))))
	})
})
