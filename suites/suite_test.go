// Package suites_test runs the built binary, as a user would.
package suites_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/report"
	"github.com/relapse-harness/relapse/internal/self"
)

var binary string

func TestSuites(t *testing.T) {
	var err error
	if binary, err = self.Binary(); err != nil {
		t.Fatalf("run the suites with make test: %v", err)
	}
	RegisterFailHandler(Fail)
	// This only ends a spec that hangs. Nothing here asserts on speed.
	SetDefaultEventuallyTimeout(15 * time.Minute)
	RunSpecs(t, "relapse")
}

// invocation is one run of the binary, with folders of its own.
type invocation struct {
	*gexec.Session
	dir, tmp string
}

func start(env []string, args ...string) invocation {
	GinkgoHelper()
	in := invocation{dir: GinkgoT().TempDir(), tmp: GinkgoT().TempDir()}
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = in.dir, append(append(os.Environ(), "TMPDIR="+in.tmp), env...)
	var err error
	in.Session, err = gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { in.Kill().Wait() })
	return in
}

func relapse(args ...string) invocation {
	GinkgoHelper()
	in := start(nil, args...)
	in.Wait()
	return in
}

func (in invocation) read(path ...string) string {
	GinkgoHelper()
	data, err := os.ReadFile(filepath.Join(append([]string{in.dir}, path...)...))
	Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func (in invocation) runs() []report.Run {
	GinkgoHelper()
	var r report.Report
	Expect(json.Unmarshal([]byte(in.read("relapse-out", "report.json")), &r)).To(Succeed())
	Expect(r.Schema).To(Equal(1))
	return r.Runs
}

// output is what the remediation of the first run printed.
func (in invocation) output() string {
	GinkgoHelper()
	return in.read("relapse-out", in.runs()[0].Logs, "remediation.log")
}
