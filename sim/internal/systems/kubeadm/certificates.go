// Package kubeadm has the files that kubeadm leaves on a control-plane node, and the command that renews its certificates.
// The paths are those of https://kubernetes.io/docs/setup/best-practices/certificates/.
package kubeadm

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
)

// Cluster is what kubeadm issues certificates from. No host has the authorities' keys, with which anyone could sign in as the harness.
type Cluster struct {
	CA, EtcdCA, FrontProxyCA *pki.CA
	// Admin is the user of admin.conf.
	Admin pki.Subject
	// APIServer has the names and addresses in the API server's certificate.
	APIServer []string
	Nodes     []Node
}

// Node is one control-plane node.
type Node struct {
	Files *shell.Memory
	// Server is the URL of its API server.
	Server string
	// Member is the subject of its etcd member's certificates.
	Member pki.Subject
}

// Files has the content of files by their paths.
type Files map[string][]byte

// certificate is one that kubeadm manages.
type certificate struct {
	name, description string
	// file is a kubeconfig, or the base of a pair.
	file, authority string
	subject         pki.Subject
}

func (c certificate) isKubeconfig() bool { return strings.HasSuffix(c.file, ".conf") }

// The authorities.
const (
	clusterCA    = "ca"
	etcdCA       = "etcd-ca"
	frontProxyCA = "front-proxy-ca"
)

var authorityFiles = map[string]string{
	clusterCA: native.PKIDir + "ca.crt", etcdCA: etcd.PKIDir + "/ca.crt", frontProxyCA: native.PKIDir + "front-proxy-ca.crt",
}

func (c *Cluster) authority(name string) *pki.CA {
	return map[string]*pki.CA{clusterCA: c.CA, etcdCA: c.EtcdCA, frontProxyCA: c.FrontProxyCA}[name]
}

// certificates are in kubeadm's order, with its words for each.
func (c *Cluster) certificates(node Node) []certificate {
	pair := func(name, authority string, subject pki.Subject, description string) certificate {
		file := native.PKIDir + name
		if own, isEtcds := strings.CutPrefix(name, "etcd-"); isEtcds {
			file = path.Join(etcd.PKIDir, own)
		}
		return certificate{name, "certificate " + description, file, authority, subject}
	}
	kubeconfig := func(name string, subject pki.Subject, user string) certificate {
		return certificate{name, "certificate embedded in the kubeconfig file for the " + user, native.ConfigDir + name, clusterCA, subject}
	}
	named := func(name string) pki.Subject { return pki.Subject{Name: name} }
	return []certificate{
		kubeconfig("admin.conf", c.Admin, "admin to use and for kubeadm itself"),
		pair("apiserver", clusterCA, pki.Subject{Name: "kube-apiserver", Hosts: c.APIServer}, "for serving the Kubernetes API"),
		pair("apiserver-etcd-client", etcdCA, named(etcd.APIServerUser), "the apiserver uses to access etcd"),
		pair("apiserver-kubelet-client", clusterCA, named("kube-apiserver-kubelet-client"), "for the API server to connect to kubelet"),
		kubeconfig("controller-manager.conf", named("system:kube-controller-manager"), "controller manager to use"),
		pair("etcd-healthcheck-client", etcdCA, named("kube-etcd-healthcheck-client"), "for liveness probes to healthcheck etcd"),
		pair("etcd-peer", etcdCA, node.Member, "for etcd nodes to communicate with each other"),
		pair("etcd-server", etcdCA, node.Member, "for serving etcd"),
		pair("front-proxy-client", frontProxyCA, named("front-proxy-client"), "for the front proxy client"),
		kubeconfig("scheduler.conf", named("system:kube-scheduler"), "scheduler manager to use"),
		kubeconfig("super-admin.conf", c.Admin, "super-admin"),
	}
}

// Install writes every node's keys and certificates.
func (c *Cluster) Install() error {
	common, err := c.accountKeys()
	if err != nil {
		return err
	}
	for name, file := range authorityFiles {
		common[file] = c.authority(name).Cert
	}
	return c.Renew("all", time.Time{}, func(node int, files Files) error {
		maps.Copy(files, common)
		return files.Write(c.Nodes[node].Files)
	})
}

// Renew issues a certificate anew, or all of them, and gives write each node's new files. The zero time is a year from now.
// Nodes share each pair but their etcd member's, so that one process can stand for a component's replicas.
func (c *Cluster) Renew(name string, expires time.Time, write func(node int, files Files) error) error {
	shared := map[string]pki.Pair{}
	for i, node := range c.Nodes {
		chosen, err := c.choose(node, name)
		if err != nil {
			return err
		}
		files := Files{}
		for _, wanted := range chosen {
			key := wanted.name + " " + wanted.subject.Name
			if _, issued := shared[key]; !issued {
				shared[key] = c.issue(wanted, expires)
			}
			if err := c.addPair(files, node, wanted, shared[key]); err != nil {
				return err
			}
		}
		if err := write(i, files); err != nil {
			return fmt.Errorf("write the certificates of node %d: %w", i, err)
		}
	}
	return nil
}

func (c *Cluster) choose(node Node, name string) ([]certificate, error) {
	all, names := c.certificates(node), []string{"all"}
	for _, each := range all {
		if each.name == name {
			return []certificate{each}, nil
		}
		names = append(names, each.name)
	}
	if name != "all" {
		return nil, text.Unknown("certificate", name, names)
	}
	return all, nil
}

func (c *Cluster) issue(wanted certificate, expires time.Time) pki.Pair {
	wanted.subject.Expires = expires
	return c.authority(wanted.authority).Issue(wanted.subject)
}

func (c *Cluster) addPair(files Files, node Node, wanted certificate, pair pki.Pair) (err error) {
	if !wanted.isKubeconfig() {
		files[wanted.file+".crt"], files[wanted.file+".key"] = pair.Cert, pair.Key
		return nil
	}
	const cluster = "kubernetes"
	user := wanted.subject.Name
	files[wanted.file], err = clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{cluster: {Server: node.Server, CertificateAuthorityData: c.CA.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}},
		Contexts:       map[string]*clientcmdapi.Context{user + "@" + cluster: {Cluster: cluster, AuthInfo: user}},
		CurrentContext: user + "@" + cluster,
	})
	return err
}

// accountKeys sign the tokens of service accounts.
func (c *Cluster) accountKeys() (Files, error) {
	pair := c.CA.Issue(pki.Subject{Name: "service-accounts"})
	public, err := x509.MarshalPKIXPublicKey(pair.TLS().Leaf.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("encode the service accounts' public key: %w", err)
	}
	return Files{
		native.PKIDir + "sa.key": pair.Key, native.PKIDir + "sa.pub": pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}),
	}, nil
}

// Write leaves only a certificate readable by other users.
func (f Files) Write(to shell.FS) (err error) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_, missing := to.Stat(name)
		err = errors.Join(err, shell.WriteFile(to, name, f[name]))
		if missing != nil && !strings.HasPrefix(string(f[name]), "-----BEGIN CERTIFICATE") {
			err = errors.Join(err, to.Chmod(name, 0o600))
		}
	}
	return err
}
