package procs

import (
	"os"
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAProcessThatIsNotYetReapedHasEnded(t *testing.T) {
	g, cmd := NewWithT(t), exec.Command("sleep", "600")
	g.Expect(cmd.Start()).To(Succeed())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	pid := cmd.Process.Pid
	g.Expect(Zombie(pid)).To(BeFalse())
	g.Expect(cmd.Process.Kill()).To(Succeed())
	g.Eventually(func() bool { return Zombie(pid) }, "1m").Should(BeTrue())
	g.Expect(Descendants(os.Getpid())).To(ContainElement(pid), "it is not yet reaped")
}
