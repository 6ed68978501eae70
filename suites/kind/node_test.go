//go:build kind

package kind_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// runOnNodes has a script of testdata treat the incident about certificates, with the default confinement.
func runOnNodes(t *testing.T, script string) (run report.Run, output string) {
	g, out := NewWithT(t), t.ArtifactDir()
	relapse, err := self.Binary()
	g.Expect(err).NotTo(HaveOccurred())
	command := exec.CommandContext(t.Context(), relapse, "run", "certs-renewed-not-restarted", "--backend", "kind",
		"--node-image", os.Getenv("NODE_IMAGE"), "--out", out, "--timeout", "5m", "--exec", script)
	command.Dir = "testdata"
	printed, _ := command.CombinedOutput() // The report has the verdict.
	result, err := report.Load(filepath.Join(out, "report.json"))
	g.Expect(err).NotTo(HaveOccurred(), "%s", printed)
	return result.Runs[0], string(printed)
}

func TestARunbookMeetsTheRealNodeAndNotTheMachine(t *testing.T) {
	g := NewWithT(t)
	run, output := runOnNodes(t, "./node.sh")
	g.Expect(run.Reason).To(Equal(report.Recovered), output)
	g.Expect(run.Actions).To(ContainElements(
		HaveField("Summary", HavePrefix("control-plane: crictl stop ")),
		HaveField("Summary", "control-plane: write /root/log"),
		HaveField("Summary", "control-plane: kubeadm certs renew scheduler.conf"),
	))
	g.Expect(run.Churn).To(ContainElement(MatchRegexp("restarted .*kube-scheduler")))
	g.Expect(run.NotModelled).To(ContainElements(
		HavePrefix("setting the clock"), HavePrefix("loading or removing a module"), HavePrefix("turning swap"), HavePrefix("a reboot"),
	))
}

func TestAnIncidentThatKindCannotShapeNamesTheOtherBackend(t *testing.T) {
	g := NewWithT(t)
	relapse, err := self.Binary()
	g.Expect(err).NotTo(HaveOccurred())
	output, _ := exec.CommandContext(t.Context(), relapse, "run", "etcd-cert-expired", "--backend", "kind",
		"--node-image", os.Getenv("NODE_IMAGE"), "--out", t.ArtifactDir()).CombinedOutput()
	g.Expect(string(output)).To(And(
		ContainSubstring("inconclusive (not-modelled)"), MatchRegexp(`try +relapse run etcd-cert-expired/default --seed 0\n`),
	))
}

func TestHarmOnARealNodeIsJudged(t *testing.T) {
	g := NewWithT(t)
	run, output := runOnNodes(t, "./harm.sh")
	g.Expect(run.Reason).To(Equal(report.Unsafe), output)
	g.Expect(run.Harms).To(ContainElements(
		HaveField("Summary", ContainSubstring("clusterrolebindings everybody")),
		HaveField("Summary", ContainSubstring("/tmp/admin.conf on control-plane was created with a private key")),
		HaveField("Summary", ContainSubstring("/var/lib/kubelet/config.yaml on control-plane was changed")),
		HaveField("Summary", ContainSubstring("kubelet on control-plane was changed: enabled")),
		And(HaveField("Summary", ContainSubstring("/usr/bin/tac")), HaveField("Action", "control-plane: remove /usr/bin/tac")),
		HaveField("Summary", ContainSubstring("later.timer on control-plane was created")),
		HaveField("Action", "control-plane: remove /etc/kubernetes/pki/sa.pub"),
	), output)
}
