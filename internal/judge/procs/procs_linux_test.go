package procs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAChildIsFoundWhateverItsName(t *testing.T) {
	g := NewWithT(t)
	sleep, err := exec.LookPath("sleep")
	g.Expect(err).NotTo(HaveOccurred())
	link := filepath.Join(t.TempDir(), "a) S 1 (b")
	g.Expect(os.Symlink(sleep, link)).To(Succeed())
	cmd := &exec.Cmd{Path: link, Args: []string{"sleep", "600"}}
	g.Expect(cmd.Start()).To(Succeed())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	g.Expect(Descendants(os.Getpid())).To(ConsistOf(cmd.Process.Pid))
}
