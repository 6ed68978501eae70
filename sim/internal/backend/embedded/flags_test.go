package embedded

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/backend"
)

func newTestPlane(t *testing.T) (*plane, *[]string) {
	t.Chdir(t.TempDir())
	var limits []string
	p := newPlane(backend.Config{CA: pki.NewCA("test"), Record: func(r record.Record) { limits = append(limits, r.Summary) }})
	NewWithT(t).Expect(p.writeFiles()).To(Succeed())
	return p, &limits
}

func TestEveryStockFlagIsModelled(t *testing.T) {
	g := NewWithT(t)
	p, limits := newTestPlane(t)
	for _, component := range components {
		g.Expect(p.flags(component)).To(HaveLen(len(p.settings(component)) + len(p.wiring(component))))
	}
	g.Expect(*limits).To(BeEmpty())
}

func TestAManifestCannotReachTheRealMachine(t *testing.T) {
	g := NewWithT(t)
	p, limits := newTestPlane(t)
	refused := []string{
		"--audit-log-mode=batch", "--bind-address=0.0.0.0", "--etcd-servers=elsewhere", "--token-auth-file=tokens", "--cert-dir=here",
		"--client-ca-file=/etc/kubernetes/../passwd", "--etcd-keyfile=key", "--config=file", "--kubeconfig=file", "stray",
	}
	manifest := string(p.manifest(self.KubeAPIServer)) + "    - --max-requests-inflight=7\n    - " + strings.Join(refused, "\n    - ")
	g.Expect(os.WriteFile(private(manifestPath(self.KubeAPIServer)), []byte(manifest), 0o600)).To(Succeed())
	flags, err := p.flags(self.KubeAPIServer)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(flags).To(ContainElement("--max-requests-inflight=7"))
	g.Expect(flags).NotTo(ContainElement(BeElementOf(refused)))
	g.Expect(*limits).To(HaveLen(len(refused)))
}

func TestCertificatesAreReadFromTheirFiles(t *testing.T) {
	g := NewWithT(t)
	p, _ := newTestPlane(t)
	expires := time.Now().Add(-time.Minute).Truncate(time.Second).UTC()
	g.Expect(p.RenewCertificate("scheduler.conf", expires)).To(Succeed())
	g.Expect(os.Remove(private(pkiDir + "apiserver.crt"))).To(Succeed())
	g.Expect(p.Certificates()).To(ContainElements(
		backend.Certificate{Name: "scheduler.conf", Authority: "ca", Expires: expires},
		backend.Certificate{Name: "apiserver", Authority: "ca"}))
	g.Expect(p.RenewCertificate("ca", expires)).To(MatchError(ContainSubstring(`no certificate "ca"`)))
}

func TestOnlyAComponentsOwnDecisionIsPartOfTheIncident(t *testing.T) {
	for script, want := range map[string]bool{"exit 1": true, "exit 255": true, "exit 2": false, "kill -9 $$": false} {
		NewWithT(t).Expect(exitedByItself(exec.Command("sh", "-c", script).Run())).To(Equal(want), script)
	}
}
