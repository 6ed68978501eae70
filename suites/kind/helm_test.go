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

const agnhostRecipe = `FROM scratch
COPY agnhost /agnhost
ENTRYPOINT ["/agnhost"]
`

// The webhook is Kubernetes' own. It runs from its image on kind, and as a command of this machine on the embedded backend.
func TestHelmRollbackRepairsARealWebhookOnBothBackends(t *testing.T) {
	g := NewWithT(t)
	folder := t.TempDir()
	g.Expect(os.CopyFS(folder, os.DirFS("../testdata/helm"))).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(folder, "Containerfile"), []byte(agnhostRecipe), 0o600)).To(Succeed())
	relapse, err := self.Binary()
	g.Expect(err).NotTo(HaveOccurred())
	containers, err := findEngine(t.Context())
	g.Expect(err).NotTo(HaveOccurred())

	mustRun(t, ".", "go", "build", "-ldflags=-s -w", "-o", filepath.Join(folder, "agnhost"), "../testdata/platform/agnhost")
	mustRun(t, folder, string(containers), "build", "--file", "Containerfile", "--tag", "localhost/relapse-agnhost:test", ".")

	backends := map[string][]string{
		"embedded": nil,
		"kind":     {"--node-image", os.Getenv("NODE_IMAGE")},
	}
	for backend, flags := range backends {
		t.Run(backend, func(t *testing.T) {
			g := NewWithT(t)
			out := t.ArtifactDir()
			arguments := []string{"run", "./bad-upgrade.yaml", "--site", "site.yaml", "--backend", backend, "--out", out,
				"--exec", "helm rollback guard --namespace policy --wait"}
			mustRun(t, folder, relapse, append(arguments, flags...)...)

			result, err := report.Load(filepath.Join(out, "report.json"))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(result.Runs).To(HaveExactElements(And(
				HaveField("Reason", report.Recovered),
				HaveField("Warnings", BeEmpty()),
				HaveField("NotModelled", BeEmpty()),
			)))
		})
	}
}

func mustRun(t *testing.T, folder, program string, arguments ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}
