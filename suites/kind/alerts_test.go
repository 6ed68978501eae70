//go:build kind

package kind_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

const scrapeRules = `groups:
- name: scrapes
  rules:
  - {alert: Scraped, expr: min by (job) (up) == 1}
  - {alert: Rejections, expr: 'rate(apiserver_admission_webhook_rejection_count[5m]) > 0', for: 5m}
`

func TestEveryComponentIsScrapedAndAnAlertFires(t *testing.T) {
	g := NewWithT(t)
	folder, out := t.TempDir(), t.ArtifactDir()
	g.Expect(os.WriteFile(filepath.Join(folder, "rules.yaml"), []byte(scrapeRules), 0o600)).To(Succeed())
	relapse, err := self.Binary()
	g.Expect(err).NotTo(HaveOccurred())

	mustRun(t, folder, relapse, "run", "webhook-ca-mismatch", "--backend", "kind", "--node-image", os.Getenv("NODE_IMAGE"),
		"--out", out, "--rules", "rules.yaml", "--allow-alert", "Scraped", "--expect-alert", "Rejections")

	result, err := report.Load(filepath.Join(out, "report.json"))
	g.Expect(err).NotTo(HaveOccurred())
	alerts := result.Runs[0].Alerts
	g.Expect(alerts).To(ContainElement(HaveField("Name", "Rejections")))
	for _, job := range []string{"apiserver", "kube-controller-manager", "kube-scheduler", "etcd", "kubelet", "kube-state-metrics"} {
		g.Expect(alerts).To(ContainElement(HaveField("Labels", HaveKeyWithValue("job", job))))
	}
}
