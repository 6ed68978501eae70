package kubeadm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// call is one run of kubeadm on a node.
type call struct {
	*hosts.Call
	cluster *Cluster
	node    Node
}

// Command is kubeadm on a control-plane node.
func (c *Cluster) Command(node Node) hosts.Command {
	return func(_ context.Context, on *hosts.Call) error {
		options := on.Options()
		output := options.String("-o --output", "text")
		words, err := options.Parse()
		run := call{on, c, node}
		switch {
		case err != nil:
			return err
		case len(words) == 0:
			return errors.New("usage: kubeadm certs check-expiration | certs renew NAME")
		case on.User() != "root":
			return errors.New("open " + native.ConfigDir + "admin.conf: permission denied")
		case slices.Equal(words, []string{"certs", "check-expiration"}):
			return run.checkExpiration(*output)
		case *output != "text":
			return on.Unknown("--output")
		case len(words) == 3 && words[0] == "certs" && words[1] == "renew":
			return run.renew(words[2])
		case slices.Equal(words, []string{"init", "phase", "certs", "sa"}):
			return makeAccountKey(on)
		}
		return on.Unknown(strings.Join(words[:min(len(words), 4)], " "))
	}
}

// currentUser is nil if the file is not a kubeconfig that has one.
func (c call) currentUser(file string) (*clientcmdapi.Config, *clientcmdapi.AuthInfo) {
	data, _ := c.ReadFile(file) // A missing file has no user.
	config, err := clientcmd.Load(data)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return nil, nil
	}
	return config, config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
}

// expiry is zero for a certificate that cannot be read.
func (c call) expiry(file string) time.Time {
	data, _ := c.ReadFile(file) // A missing file has no certificate.
	if _, user := c.currentUser(file); user != nil {
		data = user.ClientCertificateData
	}
	chain, err := cert.ParseCertsPEM(data)
	if err != nil {
		return time.Time{}
	}
	return chain[0].NotAfter.UTC()
}

func (c certificate) certificateFile() string {
	if c.isKubeconfig() {
		return c.file
	}
	return c.file + ".crt"
}

func (c call) announce(command string) {
	fmt.Fprintf(c.Stdout, "[%s] Reading configuration from the \"kubeadm-config\" ConfigMap in namespace \"kube-system\"...\n", command)
	fmt.Fprintf(c.Stdout, "[%s] Use 'kubeadm init phase upload-config kubeadm --config your-config-file' to re-upload it.\n\n", command)
}

// expiration is a row of check-expiration, as its JSON has it.
type expiration struct {
	Name              string      `json:"name"`
	Expires           metav1.Time `json:"expirationDate"`
	ResidualSeconds   int64       `json:"residualTime"`
	ExternallyManaged bool        `json:"externallyManaged"`
	Authority         string      `json:"caName,omitempty"`
	Missing           bool        `json:"missing"`
}

func (c call) expirationOf(name, file, authority string) expiration {
	expires := c.expiry(file)
	if expires.IsZero() {
		return expiration{Name: name, Authority: authority, Missing: true}
	}
	left := int64(time.Until(expires).Seconds())
	return expiration{Name: name, Authority: authority, Expires: metav1.NewTime(expires), ResidualSeconds: left}
}

func (e expiration) row() string {
	cells := []string{e.Name, e.Expires.UTC().Format("Jan 02, 2006 15:04 MST"), duration.ShortHumanDuration(time.Until(e.Expires.Time))}
	if e.Authority != "" {
		cells = append(cells, e.Authority)
	}
	if e.Missing {
		return "!MISSING! " + e.Name + strings.Repeat("\t", len(cells))
	}
	return strings.Join(append(cells, "no"), "\t")
}

func (c call) checkExpiration(output string) error {
	var info struct {
		metav1.TypeMeta
		Certificates []expiration `json:"certificates"`
		Authorities  []expiration `json:"certificateAuthorities"`
	}
	info.Kind, info.APIVersion = "CertificateExpirationInfo", "output.kubeadm.k8s.io/v1alpha3"
	for _, each := range c.cluster.certificates(c.node) {
		info.Certificates = append(info.Certificates, c.expirationOf(each.name, each.certificateFile(), each.authority))
	}
	for _, name := range []string{clusterCA, etcdCA, frontProxyCA} {
		info.Authorities = append(info.Authorities, c.expirationOf(name, authorityFiles[name], ""))
	}
	if output == "json" {
		encoder := json.NewEncoder(c.Stdout)
		encoder.SetIndent("", "    ")
		return encoder.Encode(info)
	}
	if output != "text" {
		return c.Unknown("--output " + output)
	}
	c.announce("check-expiration")
	table := tabwriter.NewWriter(c.Stdout, 10, 4, 3, ' ', 0)
	fmt.Fprintln(table, "CERTIFICATE\tEXPIRES\tRESIDUAL TIME\tCERTIFICATE AUTHORITY\tEXTERNALLY MANAGED")
	for _, each := range info.Certificates {
		fmt.Fprintln(table, each.row())
	}
	fmt.Fprintln(table, "\nCERTIFICATE AUTHORITY\tEXPIRES\tRESIDUAL TIME\tEXTERNALLY MANAGED")
	for _, each := range info.Authorities {
		fmt.Fprintln(table, each.row())
	}
	return table.Flush()
}

func (c call) renew(name string) error {
	chosen, err := c.cluster.choose(c.node, name)
	if err != nil {
		return fmt.Errorf("invalid subcommand %q", name)
	}
	c.announce("renew")
	for _, wanted := range chosen {
		if c.expiry(wanted.certificateFile()).IsZero() {
			fmt.Fprintln(c.Stdout, "MISSING!", wanted.description)
			continue
		}
		if err := c.renewOne(wanted); err != nil {
			return fmt.Errorf("failed to renew certificate %s: %w", wanted.name, err)
		}
		fmt.Fprintln(c.Stdout, wanted.description, "renewed")
	}
	if name == "all" {
		fmt.Fprintln(c.Stdout, "\nDone renewing certificates. You must restart the kube-apiserver, kube-controller-manager, "+
			"kube-scheduler and etcd, so that they can use the new certificates.")
	}
	return nil
}

// renewOne keeps all of a kubeconfig but its pair.
func (c call) renewOne(wanted certificate) (err error) {
	if _, err := c.ReadFile(authorityFiles[wanted.authority]); err != nil {
		return fmt.Errorf("load its authority: %w", err)
	}
	pair, files := c.cluster.issue(wanted, time.Time{}), Files{}
	if config, user := c.currentUser(wanted.file); user != nil {
		user.ClientCertificateData, user.ClientKeyData = pair.Cert, pair.Key
		files[wanted.file], err = clientcmd.Write(*config)
	} else {
		err = c.cluster.addPair(files, c.node, wanted, pair)
	}
	if err != nil {
		return err
	}
	return files.Write(c.Shell.Files)
}
