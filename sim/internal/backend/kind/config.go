package kind

import (
	_ "embed"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

//go:embed kubeadm.yaml
var kubeadmPatches string

// config gives kubeadm the run's own authority, so the run's kubeconfigs work, and the embedded members as its etcd.
func (c *Cluster) config(store format.Etcd) (*v1alpha4.Cluster, error) {
	const pki = "/etc/kubernetes/pki/"
	ca := filepath.Join(c.Dir, "private", "ca")
	policy := filepath.Join(c.Dir, "private", "audit.yaml")
	unit := filepath.Join(c.Dir, "private", "containerd.conf")
	audit := filepath.Join(c.Dir, record.AuditFile)
	caller := v1alpha4.Mount{HostPath: c.binary, ContainerPath: binaryInNode, Readonly: true}
	// The log is made here so that it belongs to the user, who has to read it.
	err := errors.Join(c.CA.Write(ca), os.WriteFile(policy, []byte(record.AuditPolicy), 0o600),
		os.MkdirAll(filepath.Dir(audit), 0o700), os.WriteFile(audit, nil, 0o600), os.WriteFile(unit, []byte(containerdUnit), 0o644))
	file := func(host, node string) v1alpha4.Mount {
		return v1alpha4.Mount{HostPath: host, ContainerPath: pki + node, Readonly: true}
	}
	dropIn := v1alpha4.Mount{HostPath: unit, ContainerPath: "/etc/systemd/system/containerd.service.d/relapse.conf", Readonly: true}
	config := &v1alpha4.Cluster{
		Networking: v1alpha4.Networking{
			APIServerAddress: "127.0.0.1", APIServerPort: int32(c.Port), DisableDefaultCNI: true,
			PodSubnet: network.PodCIDR, ServiceSubnet: network.ServiceCIDR, DNSSearch: &[]string{},
		},
		KubeadmConfigPatches: strings.Split(kube.Render(kubeadmPatches, struct {
			Endpoints               []string
			LeaderElection, Metrics bool
			Lease, Renew, Retry     time.Duration
			SmallAPIServer          bool
			FewRequests             string
		}{
			store.Endpoints, c.LeaderElection, c.Metrics, wire.LeaseDuration, wire.RenewDeadline, wire.RetryPeriod,
			c.SmallAPIServer, wire.FewRequests,
		}), "---\n"),
		Nodes: []v1alpha4.Node{{Role: v1alpha4.ControlPlaneRole, ExtraMounts: []v1alpha4.Mount{
			file(ca+".crt", "ca.crt"), file(ca+".key", "ca.key"), file(policy, "audit.yaml"),
			file(store.CAFile, "store-ca.crt"), file(store.CertFile, "store.crt"), file(store.KeyFile, "store.key"),
			{HostPath: filepath.Dir(audit), ContainerPath: engine.AuditFolder}, dropIn, caller,
		}}},
	}
	for range c.Workers {
		config.Nodes = append(config.Nodes, v1alpha4.Node{Role: v1alpha4.WorkerRole, ExtraMounts: []v1alpha4.Mount{dropIn, caller}})
	}
	return config, err
}

// copyProgram brings a program into the run's folder, which is the only one that the engine is known to see.
func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
