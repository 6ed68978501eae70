package kind

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// certificateUsers has the component that reads each of the certificates that the cluster's authority has signed, by kubeadm's names.
var certificateUsers = map[string]string{
	"apiserver": self.KubeAPIServer, "apiserver-kubelet-client": self.KubeAPIServer,
	"controller-manager.conf": self.ControllerManager, "scheduler.conf": self.Scheduler,
}

// ExpireCertificate issues a certificate of the control plane again, to end at a time, and restarts the component that has it.
func (c *Cluster) ExpireCertificate(ctx context.Context, name string, end time.Time) error {
	component, known := certificateUsers[name]
	if !known {
		return text.Unknown("certificate", name, slices.Sorted(maps.Keys(certificateUsers)))
	}
	reissue := c.reissuePair
	if strings.HasSuffix(name, ".conf") {
		reissue = c.reissueKubeconfig
	}
	if err := reissue(name, end); err != nil {
		return fmt.Errorf("issue %s again: %w", name, err)
	}
	return restart(ctx, c.nodes[0], component)
}

func (c *Cluster) reissuePair(name string, end time.Time) error {
	base := "/etc/kubernetes/pki/" + name
	old, err := shell(c.nodes[0], `cat "$1.crt"`, base)
	if err != nil {
		return err
	}
	pair, err := c.reissue(old, end)
	if err != nil {
		return err
	}
	_, err = shell(c.nodes[0], `printf %s "$2" >"$1.crt"; printf %s "$3" >"$1.key"`, base, string(pair.Cert), string(pair.Key))
	return err
}

func (c *Cluster) reissueKubeconfig(name string, end time.Time) error {
	path := "/etc/kubernetes/" + name
	content, err := shell(c.nodes[0], `cat "$1"`, path)
	if err != nil {
		return err
	}
	config, err := clientcmd.Load(content)
	if err != nil {
		return err
	}
	for _, user := range config.AuthInfos {
		pair, err := c.reissue(user.ClientCertificateData, end)
		if err != nil {
			return err
		}
		user.ClientCertificateData, user.ClientKeyData = pair.Cert, pair.Key
	}
	if content, err = clientcmd.Write(*config); err != nil {
		return err
	}
	_, err = shell(c.nodes[0], `printf %s "$2" >"$1"`, path, string(content))
	return err
}

func (c *Cluster) reissue(old []byte, end time.Time) (pki.Pair, error) {
	chain, err := certutil.ParseCertsPEM(old)
	if err != nil {
		return pki.Pair{}, err
	}
	leaf := chain[0]
	subject := pki.Subject{Name: leaf.Subject.CommonName, Groups: leaf.Subject.Organization, Hosts: leaf.DNSNames, Expires: end}
	for _, address := range leaf.IPAddresses {
		subject.Hosts = append(subject.Hosts, address.String())
	}
	return c.CA.Issue(subject), nil
}

// StopComponent moves a static pod's manifest out of the kubelet's folder, and waits for its container to end.
func (c *Cluster) StopComponent(name string) error {
	_, err := shell(c.nodes[0], `mv "/etc/kubernetes/manifests/$1.yaml" /etc/kubernetes/
while [ -n "$(crictl ps --quiet --name "^$1$")" ]; do sleep 0.2; done`, name)
	return err
}

// BootstrapServing has a kubelet give up its serving certificate and request another.
func (c *Cluster) BootstrapServing(ctx context.Context, name string) error {
	controlPlane, workers := c.Nodes()
	names := append([]string{controlPlane}, workers...)
	at := slices.Index(names, name)
	if at < 0 {
		return text.Unknown("node", name, names)
	}
	if _, err := shell(c.nodes[at], "echo 'serverTLSBootstrap: true' >>/var/lib/kubelet/config.yaml"); err != nil {
		return err
	}
	return restart(ctx, c.nodes[at], "kubelet")
}

func restart(ctx context.Context, n *node, service string) error {
	restarted, err := n.Restart(ctx, service)
	if err != nil {
		return fmt.Errorf("restart %s: %w", service, err)
	}
	if restarted.Failure != "" {
		return fmt.Errorf("restart %s: %s", service, restarted.Failure)
	}
	return nil
}
