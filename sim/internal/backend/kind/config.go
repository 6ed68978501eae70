package kind

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
)

//go:embed kubeadm.yaml
var kubeadmPatches string

// apiServerFolder has what the API server needs of the run. kubeadm mounts it, since etcd's certificates are there.
const apiServerFolder = "apiserver"

// shared is a path in the folder that the nodes mount. The run's folder is the only one that the engine is known to see.
func (c *Cluster) shared(parts ...string) string {
	return filepath.Join(c.Dir, "private", "nodes", filepath.Join(parts...))
}

// share fills that folder.
func (c *Cluster) share(store format.Etcd) error {
	binary, err := self.PodBinary()
	if err != nil {
		return err
	}
	auditURL, auditCA, err := c.serveAuditLog()
	if err != nil {
		return fmt.Errorf("serve the audit log: %w", err)
	}
	inNode := realnode.Private + "/" + apiServerFolder + "/"
	return errors.Join(
		c.CA.Write(c.shared("ca")),
		auditCA.Issue(pki.Subject{Name: self.KubeAPIServer}).Write(c.shared(apiServerFolder, "audit")),
		os.WriteFile(c.shared(apiServerFolder, "audit-ca.crt"), auditCA.Cert, 0o600),
		kube.WriteConfig(c.shared(apiServerFolder, "audit.conf"), auditURL, inNode+"audit-ca.crt", inNode+"audit"),
		os.WriteFile(c.shared(apiServerFolder, "audit.yaml"), []byte(record.AuditPolicy), 0o600),
		copyFile(store.CAFile, c.shared(apiServerFolder, "etcd-ca.crt")),
		copyFile(store.CertFile, c.shared(apiServerFolder, "etcd.crt")),
		copyFile(store.KeyFile, c.shared(apiServerFolder, "etcd.key")),
		os.WriteFile(c.shared("containerd.conf"), []byte(sharedKernel+"Group="+pullGroup+"\n"), 0o644),
		os.WriteFile(c.shared("sudo"), []byte(sudoScript), 0o644),
		copyFile(binary, c.shared("relapse")))
}

// config gives kubeadm the embedded members as its etcd.
func (c *Cluster) config(endpoints []string) *v1alpha4.Cluster {
	mounts := []v1alpha4.Mount{
		{HostPath: c.shared(), ContainerPath: realnode.Private, Readonly: true},
		{HostPath: c.shared("containerd.conf"), ContainerPath: "/usr/lib/systemd/system/containerd.service.d/kind.conf", Readonly: true},
	}
	config := &v1alpha4.Cluster{
		Networking: v1alpha4.Networking{
			APIServerAddress: "127.0.0.1", APIServerPort: int32(c.Port), DisableDefaultCNI: true,
			PodSubnet: network.PodCIDR, ServiceSubnet: network.ServiceCIDR, DNSSearch: &[]string{},
		},
		KubeadmConfigPatches: strings.Split(kube.Render(kubeadmPatches, struct {
			Endpoints               []string
			Folder                  string
			LeaderElection, Metrics bool
			Lease, Renew, Retry     time.Duration
			SmallAPIServer          bool
			FewRequests             string
		}{
			endpoints, realnode.Private + "/" + apiServerFolder, c.LeaderElection, c.Metrics,
			wire.LeaseDuration, wire.RenewDeadline, wire.RetryPeriod, c.SmallAPIServer, wire.FewRequests,
		}), "---\n"),
		Nodes: []v1alpha4.Node{{Role: v1alpha4.ControlPlaneRole, ExtraMounts: mounts}},
	}
	for range c.Workers {
		config.Nodes = append(config.Nodes, v1alpha4.Node{Role: v1alpha4.WorkerRole, ExtraMounts: mounts})
	}
	return config
}

// copyFile makes a link where it can, since the binary is large.
func copyFile(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil || os.Link(from, to) == nil {
		return err
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
