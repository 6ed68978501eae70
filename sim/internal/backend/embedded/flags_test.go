package embedded

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/kubeadm"
)

// lab is a plane that starts no process, with two kubeadm nodes.
type lab struct {
	*plane
	cluster *kubeadm.Cluster
	limits  []string
}

func newLab(t *testing.T) *lab {
	t.Chdir(t.TempDir())
	ca := pki.NewCA("test")
	l := &lab{cluster: &kubeadm.Cluster{CA: ca, EtcdCA: ca, FrontProxyCA: ca, Nodes: []kubeadm.Node{
		{Files: shell.NewMemory(), Server: "https://10.0.0.10:6443"}, {Files: shell.NewMemory(), Server: "https://10.0.0.11:6443"},
	}}}
	l.plane = newPlane(backend.Config{CA: ca, Record: func(r record.Record) { l.limits = append(l.limits, r.Summary) }})
	NewWithT(t).Expect(l.cluster.Install()).To(Succeed())
	return l
}

func (l *lab) replica(node int, component string, more ...string) native.Replica {
	ip, on := []string{"10.0.0.10", "10.0.0.11"}[node], l.cluster.Nodes[node]
	process := native.Process{
		Args: append(l.Flags(component, ip), more...), HostPath: func(name string) (string, bool) { return name, true }, Log: io.Discard,
	}
	return native.Replica{Process: process, Component: component, IP: ip, Server: on.Server, Files: on.Files}
}

func (l *lab) digest(g *WithT, r native.Replica) string {
	s, err := l.readSettings(r)
	g.Expect(err).NotTo(HaveOccurred())
	return s.digest
}

func TestEveryHostOfEitherDistributionStartsAlike(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	for _, component := range Components {
		job, master := l.replica(0, component), shell.NewMemory()
		files, err := bosh.RenderJob(component, job.Args, job.Files)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(kubeadm.Files(files).Write(master)).To(Succeed())
		job.Files = master
		job.Args, err = bosh.JobArgs(component, master)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(job.Args).NotTo(ContainElement(ContainSubstring(native.ConfigDir)))

		stock := l.digest(g, l.replica(0, component))
		g.Expect(l.digest(g, l.replica(1, component))).To(Equal(stock), component)
		g.Expect(l.digest(g, job)).To(Equal(stock), component)
	}
	g.Expect(l.limits).To(BeEmpty())
}

func TestANewFileOrFlagIsAnotherStart(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	stock := l.digest(g, l.replica(0, self.Scheduler))
	g.Expect(l.digest(g, l.replica(0, self.Scheduler, "--v=4"))).NotTo(Equal(stock))
	g.Expect(l.cluster.Renew("scheduler.conf", time.Time{}, func(node int, files kubeadm.Files) error {
		return files.Write(l.cluster.Nodes[node].Files)
	})).To(Succeed())
	g.Expect(l.digest(g, l.replica(0, self.Scheduler))).NotTo(Equal(stock))
}

func TestAManifestCannotReachTheRealMachine(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	refused := []string{
		"--audit-log-mode=batch", "--bind-address=0.0.0.0", "--etcd-servers=elsewhere", "--token-auth-file=tokens", "--cert-dir=here",
		"--config=file", "--kubeconfig=file", "--endpoint-reconciler-type=lease", "stray",
	}
	g.Expect(os.WriteFile("real.crt", []byte("the machine's"), 0o600)).To(Succeed())
	s, err := l.readSettings(l.replica(0, self.KubeAPIServer, slices.Concat(refused, []string{"--v=7", "--oidc-ca-file=real.crt"})...))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(s.flags).To(ContainElement("--v=7"))
	g.Expect(s.flags).NotTo(ContainElement(BeElementOf(refused)))
	g.Expect(l.limits).To(HaveLen(len(refused)))
	g.Expect(s.stage()).To(Succeed())
	g.Expect(s.files[len(s.files)-1].real).NotTo(BeAnExistingFile())
}

func TestOnlyAComponentsOwnDecisionIsPartOfTheIncident(t *testing.T) {
	for script, want := range map[string]bool{"exit 1": true, "exit 255": true, "exit 2": false, "kill -9 $$": false} {
		NewWithT(t).Expect(exitedByItself(exec.Command("sh", "-c", script).Run())).To(Equal(want), script)
	}
}
