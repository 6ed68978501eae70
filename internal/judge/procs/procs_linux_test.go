package procs

import (
	"os/exec"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

func TestAProcessThatIsNotYetReapedHasEnded(t *testing.T) {
	g, cmd := NewWithT(t), exec.Command("sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	g.Expect(cmd.Start()).To(Succeed())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	pid := cmd.Process.Pid
	g.Expect(Sharing(unix.Getpgid, pid)).To(ConsistOf(pid))
	g.Expect(cmd.Process.Kill()).To(Succeed())
	g.Eventually(func() []int { return Sharing(unix.Getpgid, pid) }, "1m").Should(BeEmpty())
	g.Expect(unix.Getpgid(pid)).To(Equal(pid))
}
