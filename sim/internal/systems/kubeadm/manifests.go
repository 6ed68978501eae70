package kubeadm

import (
	"bytes"
	_ "embed" // For the template.
	"fmt"
	"strings"
	"text/template"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
)

// Etcd is the name of the one static pod that is not Kubernetes' own.
const Etcd = "etcd"

// StaticPod is a component on one node.
type StaticPod struct {
	Name, Version, IP string
	Flags             []string
}

// ManifestPath is where kubeadm puts a component's manifest.
func ManifestPath(component string) string { return node.ManifestDir + "/" + component + ".yaml" }

// Image is the name of the pod's image.
func (p StaticPod) Image() string { return "registry.k8s.io/" + p.Name + ":" + p.Version }

// layout is the rest of what kubeadm writes for a component. Runbooks edit manifests with sed, so their lines are in its order.
type layout struct {
	StaticPod
	Annotation, CPU, Memory string
	ProbeHost, Scheme       string
	Port                    int
	// Live and Ready are the probes' paths. There may be no Ready.
	Live, Ready string
	Volumes     []volume
}

type volume struct {
	Name, Path, Type string
	ReadOnly         bool
}

//go:embed manifest.yaml.tmpl
var manifestTemplate string

// Manifest is the pod as kubeadm writes it.
func (p StaticPod) Manifest() ([]byte, error) {
	const directory = "DirectoryOrCreate"
	certificates := volume{"k8s-certs", strings.TrimSuffix(native.PKIDir, "/"), directory, true}
	kubeconfig := volume{"kubeconfig", native.ConfigDir + strings.TrimPrefix(p.Name, "kube-") + ".conf", "FileOrCreate", true}
	l := layout{StaticPod: p, CPU: "100m", ProbeHost: "127.0.0.1", Scheme: "HTTPS", Live: "/livez", Ready: "/readyz"}
	switch p.Name {
	case Etcd:
		l.Annotation = "etcd.advertise-client-urls: https://" + p.IP + ":2379"
		l.Memory, l.Scheme, l.Port = "100Mi", "HTTP", 2381
		l.Volumes = []volume{{"etcd-certs", etcd.PKIDir, directory, false}, {"etcd-data", etcd.DataDir, directory, false}}
	case self.KubeAPIServer:
		l.Annotation = "kube-apiserver.advertise-address.endpoint: " + p.IP + ":6443"
		l.CPU, l.ProbeHost, l.Port, l.Volumes = "250m", p.IP, 6443, []volume{certificates}
	case self.ControllerManager:
		l.CPU, l.Port, l.Live, l.Ready, l.Volumes = "200m", 10257, "/healthz", "", []volume{certificates, kubeconfig}
	case self.Scheduler:
		l.Port, l.Volumes = 10259, []volume{kubeconfig}
	}
	var manifest bytes.Buffer
	if err := template.Must(template.New("").Parse(manifestTemplate)).Execute(&manifest, l); err != nil {
		return nil, fmt.Errorf("write the manifest of %s: %w", p.Name, err)
	}
	return manifest.Bytes(), nil
}
