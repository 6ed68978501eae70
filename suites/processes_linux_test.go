package suites_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sys/unix"
)

// processes maps the id of each process that an invocation started to its command line.
// They are known by their session, since an environment reads as empty in the middle of exec or exit.
// The environment finds only those with a session of their own, as a drill's shell has.
func (in invocation) processes() map[int]string {
	found := map[int]string{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		read := func(name string) string { data, _ := os.ReadFile(filepath.Join(folder, name)); return string(data) }
		pid, _ := strconv.Atoi(filepath.Base(folder))
		if session, _ := unix.Getsid(pid); session != in.session && !strings.Contains(read("environ"), "TMPDIR="+in.tmp) {
			continue
		}
		// In a container a zombie may never be reaped. The first thread is one also while another is still exiting, or is calling exec.
		status := read("status")
		if !strings.Contains(status, "\nState:\tZ") || !strings.Contains(status, "\nThreads:\t1\n") {
			found[pid] = read("cmdline")
		}
	}
	return found
}

func (in invocation) leavesNothing() {
	GinkgoHelper()
	Eventually(in.processes, "1m").Should(BeEmpty())
	Expect(os.ReadDir(in.tmp)).To(BeEmpty())
}

var _ = DescribeTable("the search for leaks never loses sight of a process", func(script string) {
	in := launch(GinkgoT().TempDir(), nil, exec.Command("sh", "-c", `sh -c "$0" "$0" & echo $!`, script))
	Eventually(in.Out, "1m").Should(gbytes.Say(`\d+\n`))
	orphan, err := strconv.Atoi(strings.TrimSpace(string(in.Out.Contents())))
	Expect(err).NotTo(HaveOccurred())
	kill := sync.OnceValue(func() error { return syscall.Kill(orphan, syscall.SIGKILL) })
	DeferCleanup(kill)
	seen := 0
	const looks = 200
	for range looks {
		if _, ok := in.processes()[orphan]; ok {
			seen++
		}
	}
	Expect(seen).To(Equal(looks))
	Expect(kill()).To(Succeed())
	in.leavesNothing()
},
	Entry("that keeps becoming another program", `exec sh -c "$0" "$0"`),
	Entry("that has no environment", `exec env -i sleep 600`))
