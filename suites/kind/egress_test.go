//go:build kind

package kind_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// countCalls listens on every address, since the cluster's gateway does not exist yet.
func countCalls(t *testing.T) (port int, calls *atomic.Int32) {
	listener, err := net.Listen("tcp", ":0")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { listener.Close() })
	calls = new(atomic.Int32)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			calls.Add(1)
			caller.Close()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port, calls
}

func TestOnlyImagePullsLeaveTheCluster(t *testing.T) {
	g, out := NewWithT(t), t.ArtifactDir()
	relapse, err := self.Binary()
	g.Expect(err).NotTo(HaveOccurred())
	port, calls := countCalls(t)
	registry, pulls := countCalls(t)
	command := exec.CommandContext(t.Context(), relapse, "run", "./egress.yaml", "--backend", "kind", "--node-image", os.Getenv("NODE_IMAGE"),
		"--out", out, "--timeout", "5m", "--exec", fmt.Sprintf("sh egress.sh %d %d", port, registry))
	command.Dir = "../testdata/platform"
	// The script repairs nothing, so the run fails.
	output, _ := command.CombinedOutput()

	result, err := report.Load(filepath.Join(out, "report.json"))
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	said, err := os.ReadFile(filepath.Join(out, result.Runs[0].Logs, "remediation.log"))
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	t.Logf("%s", said)
	g.Expect(calls.Load()).To(BeZero())
	g.Expect(pulls.Load()).NotTo(BeZero())
	g.Expect(string(said)).To(And(
		MatchRegexp(`(?m)^url: .*no route to host`),
		MatchRegexp(`(?m)^pod: .*no route to host`),
		MatchRegexp(`(?m)^host-network: .*no route to host`),
		MatchRegexp(`(?m)^url-name: .*lookup hook.invalid .*operation not permitted`),
		MatchRegexp(`(?m)^name: .*lookup hook.invalid .*connection refused`),
		ContainSubstring("\nfinished\n"),
	))
	g.Expect(result.Runs[0].NotModelled).To(ContainElement(ContainSubstring("the network outside the cluster is not modelled")))
}
