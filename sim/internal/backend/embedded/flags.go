package embedded

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
)

const (
	// resync makes controller-manager retry a stalled ReplicaSet, whose own backoff grows to minutes.
	resync = "1s"
	// A flood writes hundreds of revisions a second, which five minutes of history would hold in memory three times over.
	compaction = "20s"
	// nodeGrace applies only once a node has been stopped or cut off. Before that, a slow API server must not cost a node its pods.
	nodeGrace = "5s"
)

// settings are the flags in a component's manifest, which an operator can change.
func (p *plane) settings(component string) []string {
	election := []string{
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
		return append(election,
			"--controllers=*,bootstrapsigner,tokencleaner", "--use-service-account-credentials=true",
			"--root-ca-file="+pkiDir+"ca.crt", "--service-account-private-key-file="+pkiDir+"sa.key",
			"--min-resync-period="+resync, "--pvclaimbinder-sync-period="+resync, "--namespace-sync-period="+resync)
	}
	return []string{
		"--allow-privileged=true", "--authorization-mode=RBAC", "--client-ca-file=" + pkiDir + "ca.crt",
		// A webhook's error names its missing endpoints only with this flag.
		"--enable-aggregator-routing=true",
		"--etcd-compaction-interval=" + compaction,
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
		return append(p.serving(component), "--kubeconfig="+private(component+".conf"))
	case self.ControllerManager:
		flags := append(p.serving(component),
			"--kubeconfig="+private(component+".conf"), "--controller-start-interval=0s",
			"--cluster-signing-cert-file="+private("signer.crt"), "--cluster-signing-key-file="+private("signer.key"),
			// By default the controller would make a folder under /usr.
			"--flex-volume-plugin-dir="+private("flexvolume"))
		if p.shortNodeGrace.Load() {
			flags = append(flags, "--node-monitor-grace-period="+nodeGrace, "--node-monitor-period=500ms")
		}
		return flags
	}
	return []string{
		"--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(p.config.Port), "--advertise-address=" + node.IP(0).String(),
		"--etcd-servers=" + strings.Join(p.store.Endpoints, ","),
		"--etcd-cafile=" + p.store.CAFile, "--etcd-certfile=" + p.store.CertFile, "--etcd-keyfile=" + p.store.KeyFile,
		"--service-cluster-ip-range=" + network.ServiceCIDR, "--endpoint-reconciler-type=none",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--audit-policy-file=" + private("audit.yaml"), "--audit-log-path=" + record.AuditFile, "--audit-log-maxsize=100000",
		"--egress-selector-config-file=" + private("egress.yaml"), "--kubelet-preferred-address-types=InternalIP",
	}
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

func manifestPath(component string) string { return configDir + "manifests/" + component + ".yaml" }

func (p *plane) manifest(component string) []byte {
	text := fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata:
  name: %[1]s
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
  - name: %[1]s
    image: registry.k8s.io/%[1]s
    command:
    - %[1]s
`, component)
	return []byte(text + "    - " + strings.Join(p.settings(component), "\n    - ") + "\n")
}

// flags reads a component's manifest and kubeconfig, and gives its command line.
func (p *plane) flags(component string) ([]string, error) {
	name := manifestPath(component)
	data, err := os.ReadFile(private(name))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(data, &pod); err != nil {
		return nil, fmt.Errorf("could not process manifest file %s: %w", name, err)
	}
	if len(pod.Spec.Containers) == 0 || len(pod.Spec.Containers[0].Command) == 0 {
		return nil, fmt.Errorf("could not process manifest file %s: it has no container with a command", name)
	}
	if component != self.KubeAPIServer {
		if err := p.deriveKubeconfig(component); err != nil {
			return nil, err
		}
	}
	container := pod.Spec.Containers[0]
	var flags []string
	if component == self.KubeAPIServer && p.config.SmallAPIServer {
		// These stand for the defaults, so they are in no manifest, and a flag there wins.
		flags = []string{"--max-requests-inflight=" + wire.FewRequests, "--max-mutating-requests-inflight=" + wire.FewRequests}
	}
	for _, flag := range slices.Concat(container.Command[1:], container.Args) {
		confined, ok := confineFlag(flag)
		if !ok {
			p.config.Record.NotModelled(fmt.Sprintf("%s's flag %s is not modelled, and was ignored", component, flag))
			continue
		}
		flags = append(flags, confined)
	}
	return append(flags, p.wiring(component)...), nil
}

var (
	plainFlag = regexp.MustCompile(`^--[a-z0-9-]+(=[\w*=,+.-]*)?$`)
	// outward are the words in the names of flags that lead to this machine's files or network.
	outward = regexp.MustCompile(`\b(file|\w+file|path|dir|\w*config|port|address|ip|host|hostname|master|servers|endpoint|url|` +
		`audit|certificate|cert|key)\b`)
	// readOnly are the endings of the names of flags whose file is only read, and holds no further paths or addresses.
	readOnly = regexp.MustCompile(`^--[a-z-]+-(ca-file|cert-file|key-file|certificate|certificate-authority|client-key)$`)
)

// confineFlag keeps a flag from a simulated host away from the real machine. It refuses a flag that it cannot vouch for.
func confineFlag(flag string) (string, bool) {
	name, value, _ := strings.Cut(flag, "=")
	if readOnly.MatchString(name) && !strings.HasPrefix(name, "--audit") {
		value = path.Clean(value)
		return name + "=" + private(value), strings.HasPrefix(value, configDir) && !strings.Contains(value, ",")
	}
	return flag, plainFlag.MatchString(flag) && !outward.MatchString(name)
}
