package kubeadm

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

func TestCertificatesAreReadAndRenewedInTheHostsFiles(t *testing.T) {
	g, host := NewWithT(t), (&hosts.Fleet{Record: func(record.Record) {}}).Add("node", "", "10.0.0.10")
	node := Node{Files: host.Files, Server: "https://10.0.0.10:6443", Member: pki.Subject{Name: "node", Hosts: []string{"node"}}}
	cluster := &Cluster{CA: pki.NewCA("a"), EtcdCA: pki.NewCA("b"), FrontProxyCA: pki.NewCA("c"), Nodes: []Node{node}}
	cluster.Admin.Name = "me"
	g.Expect(cluster.Install()).To(Succeed())
	host.Command("kubeadm", cluster.Command(node))
	run := func(script string) string {
		output, status := host.Run(t.Context(), script)
		return fmt.Sprintf("%sstatus %d", output, status)
	}
	yesterday := time.Now().AddDate(0, 0, -1)
	for _, name := range []string{"etcd-server", "scheduler.conf"} {
		g.Expect(cluster.Renew(name, yesterday, func(_ int, files Files) error { return files.Write(host.Files) })).To(Succeed())
	}
	g.Expect(host.Files.Chtimes("/etc/kubernetes/scheduler.conf", yesterday)).To(Succeed())
	g.Expect(host.Files.Remove("/etc/kubernetes/pki/apiserver.crt")).To(Succeed())
	g.Expect(run("kubeadm certs check-expiration")).To(And(
		MatchRegexp(`\netcd-server .* <invalid> +etcd-ca +no`), MatchRegexp(`\nscheduler.conf .* <invalid> +ca `),
		ContainSubstring("\n!MISSING! apiserver "), MatchRegexp(`\netcd-peer .* 36\dd `), MatchRegexp(`\netcd-ca .* (9|10)y `)))
	g.Expect(run("kubeadm certs check-expiration -o json")).To(MatchRegexp(`"name": "etcd-server",\n.*\n +"residualTime": -86`))

	g.Expect(run("kubeadm certs renew all")).To(And(
		ContainSubstring("certificate for serving etcd renewed"), ContainSubstring("MISSING! certificate for serving the Kubernetes API")))
	g.Expect(run("kubeadm certs check-expiration")).NotTo(ContainSubstring("<invalid>"))
	renewed, err := host.Files.Stat("/etc/kubernetes/scheduler.conf")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(renewed.ModTime()).To(BeTemporally(">", yesterday.Add(time.Hour)))
	g.Expect(renewed.Mode().Perm()).To(BeEquivalentTo(0o600))
	g.Expect(run("kubeadm certs renew ca")).To(HaveSuffix("invalid subcommand \"ca\"\nstatus 1"))
	g.Expect(run("kubeadm reset")).To(HaveSuffix("is not modelled on node\nstatus 2"))
}
