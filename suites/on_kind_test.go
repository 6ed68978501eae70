package suites_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
)

var _ = Describe("a run that is not modelled", func() {
	It("gives the command for kind, if kind has what was missing", wide, func() {
		in := relapse("run", "certs-renewed-not-restarted", "--exec", "ssh control-plane python3 fix.py")
		Expect(in).To(gexec.Exit(3))
		Expect(string(in.Out.Contents())).To(MatchRegexp(`try +relapse run certs-renewed-not-restarted/default .*fix.py.* --backend kind`))
	})

	It("gives none for BOSH's VMs, which are simulated on kind too", wide, func() {
		in := relapse("run", "etcd-tls", "--exec", "ssh master/0 python3 fix.py")
		Expect(in).To(gexec.Exit(3))
		Expect(in.runs()[0].OtherReplay).To(BeEmpty())
	})
})
