package suites_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

var _ = Describe("the simulated hosts", wide, func() {
	file := func(name string) string { return repository("suites/testdata/" + name + ".yaml") }

	It("let a runbook renew a certificate of the control plane, by the node's address and through a jump host", func() {
		Expect(relapse("verify", file("scheduler-certificate"), "--parallel", parallel)).To(gexec.Exit(0))
	})

	for _, shape := range []string{"kubeadm", "tkgi"} {
		It("have the shape of "+shape+", and no other", func() {
			Expect(relapse("verify", file("platform/"+shape), "--parallel", parallel)).To(gexec.Exit(0))
		})
	}

	It("copy files with scp, rsync and the machine's sftp", func() {
		needProgram("sftp")
		const script = `set -e; mkdir tree; echo copied >tree/file; chmod 700 tree/file
			scp -qr tree worker-0:/tmp/a; rsync -a worker-0:/tmp/a/ back
			printf 'cd /tmp\nput back/file b\nrename b c\n' | sftp -b - root@worker-0
			ssh worker-0 'echo $(cat /tmp/c) $(stat -c %a /tmp/c)'; exit 1`
		in := relapse("run", file("scheduler-certificate"), "--exec", script)
		Expect(in.output()).To(ContainSubstring("copied 700"))
		Expect(in.runs()[0].NotModelled).NotTo(ContainElement(ContainSubstring("on worker-0")))
	})

	It("do not blame a runbook for a command or a flag that they lack", func() {
		const script = "rsync -a --delete . worker-0:/tmp; ssh worker-0 tcpdump; ssh worker-0 crictl stats; " +
			"scp worker-0:/etc/fstab .; scp 'worker-0:/etc/*.none' ."
		lacking := relapse("run", file("scheduler-certificate"), "--exec", script).runs()[0]
		Expect(lacking.Verdict).To(Equal(report.Inconclusive))
		Expect(lacking.NotModelled).To(ContainElements(
			"rsync --delete is not modelled", "tcpdump is not modelled on worker-0", "crictl stats is not modelled on worker-0",
			"the path /etc/fstab is not modelled on worker-0", "the rest of /etc is not modelled on worker-0"))
	})
})
