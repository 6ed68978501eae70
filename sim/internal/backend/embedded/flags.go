package embedded

import (
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
)

const (
	// A flood writes hundreds of revisions a second, which five minutes of history would hold in memory three times over.
	compaction = "20s"
	// nodeGrace applies only once a node has been stopped or cut off. Before that, a slow API server must not cost a node its pods.
	nodeGrace = "5s"
)

// Flags are those that a host with this address gives a component. They name its files by kubeadm's paths.
func (p *plane) Flags(component, ip string) []string {
	return slices.Sorted(slices.Values(append(p.stockFlags(component), fixedFlags(component, ip)...)))
}

// fixedFlags are on the host for an operator to read. The wiring stands for them, so a change is not modelled.
func fixedFlags(component, ip string) []string {
	if component != self.KubeAPIServer {
		return []string{"--bind-address=127.0.0.1"}
	}
	return append([]string{"--advertise-address=" + ip, "--etcd-servers=https://127.0.0.1:2379"}, clusterFlags...)
}

// clusterFlags are those of the API server that the simulated nodes depend on.
var clusterFlags = []string{
	"--service-cluster-ip-range=" + network.ServiceCIDR, "--service-account-issuer=https://kubernetes.default.svc",
	"--kubelet-preferred-address-types=InternalIP",
}

// stockFlags are the ones that an operator can change.
func (p *plane) stockFlags(component string) []string {
	const pkiDir = native.PKIDir
	election := []string{
		"--kubeconfig=" + native.ConfigDir + strings.TrimPrefix(component, "kube-") + ".conf",
		"--leader-elect=" + strconv.FormatBool(p.config.LeaderElection),
		"--leader-elect-lease-duration=" + wire.LeaseDuration.String(),
		"--leader-elect-renew-deadline=" + wire.RenewDeadline.String(),
		"--leader-elect-retry-period=" + wire.RetryPeriod.String(),
		"--kube-api-qps=500", "--kube-api-burst=1000",
	}
	switch component {
	case self.Scheduler:
		return election
	case self.ControllerManager:
		resync := p.config.Local.Resync().String()
		return append(election,
			"--controllers=*,bootstrapsigner,tokencleaner", "--use-service-account-credentials=true",
			"--root-ca-file="+pkiDir+"ca.crt", "--service-account-private-key-file="+pkiDir+"sa.key",
			"--min-resync-period="+resync, "--pvclaimbinder-sync-period="+resync, "--namespace-sync-period="+resync)
	}
	return []string{
		"--allow-privileged=true", "--authorization-mode=RBAC", "--client-ca-file=" + pkiDir + "ca.crt",
		// A webhook's error names its missing endpoints only with this flag.
		"--enable-aggregator-routing=true",
		"--etcd-compaction-interval=" + compaction, "--etcd-cafile=" + pkiDir + "etcd/ca.crt",
		"--etcd-certfile=" + pkiDir + "apiserver-etcd-client.crt", "--etcd-keyfile=" + pkiDir + "apiserver-etcd-client.key",
		"--kubelet-certificate-authority=" + pkiDir + "ca.crt",
		"--kubelet-client-certificate=" + pkiDir + "apiserver-kubelet-client.crt",
		"--kubelet-client-key=" + pkiDir + "apiserver-kubelet-client.key",
		"--profiling=false",
		"--proxy-client-cert-file=" + pkiDir + "front-proxy-client.crt", "--proxy-client-key-file=" + pkiDir + "front-proxy-client.key",
		"--requestheader-allowed-names=front-proxy-client", "--requestheader-client-ca-file=" + pkiDir + "front-proxy-ca.crt",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-username-headers=X-Remote-User",
		"--service-account-key-file=" + pkiDir + "sa.pub", "--service-account-signing-key-file=" + pkiDir + "sa.key",
		"--tls-cert-file=" + pkiDir + "apiserver.crt", "--tls-private-key-file=" + pkiDir + "apiserver.key",
	}
}

// wiring are the flags that tie a component to this run. They are in no manifest.
func (p *plane) wiring(component string) []string {
	switch component {
	case self.Scheduler:
		return p.serving(component)
	case self.ControllerManager:
		flags := append(p.serving(component),
			"--controller-start-interval=0s",
			"--cluster-signing-cert-file="+private("signer.crt"), "--cluster-signing-key-file="+private("signer.key"),
			// By default the controller would make a folder under /usr.
			"--flex-volume-plugin-dir="+private("flexvolume"))
		if p.shortNodeGrace.Load() {
			flags = append(flags, "--node-monitor-grace-period="+nodeGrace, "--node-monitor-period=500ms")
		}
		return flags
	}
	return append([]string{
		"--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(p.config.Port), "--advertise-address=" + node.IP(0).String(),
		"--etcd-servers=" + strings.Join(p.store.Endpoints, ","), "--endpoint-reconciler-type=none",
		"--audit-policy-file=" + private("audit.yaml"), "--audit-log-path=" + record.AuditFile, "--audit-log-maxsize=100000",
		"--egress-selector-config-file=" + private("egress.yaml"),
	}, clusterFlags...)
}

// serving opens the port of controller-manager or the scheduler to administrators, in a run that scrapes it.
func (p *plane) serving(component string) []string {
	if !p.config.Metrics {
		return []string{"--secure-port=0"}
	}
	return []string{
		"--bind-address=127.0.0.1", "--secure-port=" + p.metricsPort(component), "--client-ca-file=" + private("signer.crt"),
		"--tls-cert-file=" + private("metrics.crt"), "--tls-private-key-file=" + private("metrics.key"),
	}
}

func (p *plane) metricsPort(component string) string {
	if component == self.ControllerManager {
		return strconv.Itoa(p.config.MetricsPorts[0])
	}
	return strconv.Itoa(p.config.MetricsPorts[1])
}

// MetricsURL is where controller-manager or the scheduler is scraped.
func (p *plane) MetricsURL(component string) string {
	return "https://127.0.0.1:" + p.metricsPort(component) + "/metrics"
}

// commandLine is the flags of the process that runs a component.
func (p *plane) commandLine(component string, s *settings) []string {
	var defaults []string
	if component == self.KubeAPIServer && p.config.SmallAPIServer {
		// These are in no manifest, and a flag there wins.
		defaults = []string{"--max-requests-inflight=" + wire.FewRequests, "--max-mutating-requests-inflight=" + wire.FewRequests}
	}
	return slices.Concat(defaults, s.flags, p.wiring(component))
}
