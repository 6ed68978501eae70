package embedded

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
)

const (
	egressSocket = "egress.sock"
	// resync makes controller-manager retry a stalled ReplicaSet, whose own backoff grows to minutes.
	resync     = "1s"
	compaction = "20s"
)

const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + egressSocket + `}}}
`

var controllers = []string{
	"deployment", "replicaset", "daemonset", "statefulset", "job", "endpoint", "endpointslice", "disruption",
	"garbagecollector", "podgc", "namespace", "serviceaccount", "root-ca-cert-publisher", "clusterrole-aggregation",
	"nodelifecycle", "taint-eviction-controller", "persistentvolume-binder", "pvc-protection", "pv-protection",
}

// file is a path relative to the children's working directory.
func file(name string) string { return filepath.Join("private", name) }

func (c *Cluster) writeFiles() error {
	serving := pki.Subject{Name: "kube-apiserver", Hosts: []string{"127.0.0.1", network.APIServerIP, "kubernetes.default.svc"}}
	return errors.Join(
		c.CA.Issue(serving).Write(file("apiserver")),
		c.CA.Issue(pki.Subject{Name: "service-accounts"}).Write(file("sa")),
		os.WriteFile(file("ca.crt"), c.CA.Cert, 0o600),
		os.WriteFile(file("egress.yaml"), []byte(egressConfig), 0o600),
		os.WriteFile(file("audit.yaml"), []byte(record.AuditPolicy), 0o600))
}

func (c *Cluster) apiServerFlags(store format.Etcd) []string {
	return []string{
		"--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(c.Port), "--advertise-address=" + node.IP(0).String(),
		"--tls-cert-file=" + file("apiserver.crt"), "--tls-private-key-file=" + file("apiserver.key"), "--client-ca-file=" + file("ca.crt"),
		"--etcd-servers=" + strings.Join(store.Endpoints, ","),
		"--etcd-cafile=" + store.CAFile, "--etcd-certfile=" + store.CertFile, "--etcd-keyfile=" + store.KeyFile,
		// A flood writes hundreds of revisions a second, which five minutes of history would hold in memory three times over.
		"--etcd-compaction-interval=" + compaction,
		"--authorization-mode=RBAC", "--service-cluster-ip-range=" + network.ServiceCIDR, "--endpoint-reconciler-type=none",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + file("sa.key"), "--service-account-signing-key-file=" + file("sa.key"),
		"--audit-policy-file=" + file("audit.yaml"), "--audit-log-path=" + record.AuditFile, "--audit-log-maxsize=100000",
		// A webhook's error names its missing endpoints only with this flag.
		"--enable-aggregator-routing", "--egress-selector-config-file=" + file("egress.yaml"),
		"--kubelet-preferred-address-types=InternalIP", "--kubelet-certificate-authority=" + file("ca.crt"),
		"--enable-priority-and-fairness=false", "--profiling=false", "--allow-privileged",
	}
}

func (c *Cluster) controllerFlags() []string {
	return []string{
		"--controllers=" + strings.Join(controllers, ","), "--root-ca-file=" + file("ca.crt"),
		"--min-resync-period=" + resync, "--pvclaimbinder-sync-period=" + resync,
		"--namespace-sync-period=" + resync, "--leader-elect=" + strconv.FormatBool(c.LeaderElection),
		"--leader-elect-lease-duration=" + wire.LeaseDuration.String(), "--leader-elect-renew-deadline=" + wire.RenewDeadline.String(),
		"--leader-elect-retry-period=" + wire.RetryPeriod.String(),
		"--kube-api-qps=500", "--kube-api-burst=1000", "--controller-start-interval=0s",
	}
}

// spawn starts a child that ends when this process does. Its own end is a crash, unless it has only lost its lease.
func (c *Cluster) spawn(name string, log io.Writer, role string, args ...string) error {
	binary, err := self.Binary()
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, append([]string{role}, args...)...)
	lastWords := tailbuf.New(64 << 10)
	cmd.Stdout = io.MultiWriter(log, lastWords)
	cmd.Stderr = cmd.Stdout
	// cmd holds the other end open until this process is gone.
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	go func() {
		err := fmt.Errorf("%s ended (%v): see %s.log", name, cmd.Wait(), name)
		if strings.Contains(lastWords.String(), "eaderelection lost") {
			err = c.spawn(name, log, role, args...)
		}
		if err != nil {
			c.Crash(err)
		}
	}()
	return nil
}
