// Package nodetools has the commands of a host that is a Kubernetes node.
package nodetools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/cert"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const (
	etcdServer      = "etcd-server"
	etcdCertificate = "/var/vcap/jobs/etcd/config/etcd.crt"
)

// Kubeadm shows and renews the certificates of a control-plane host.
type Kubeadm struct {
	// Member is the host's etcd member, if it has one.
	Member *etcd.Member
	// ControlPlane is nil where the control plane runs in real nodes.
	ControlPlane backend.ControlPlane
}

// Run is the command.
func (k Kubeadm) Run(_ context.Context, c *hosts.Call) error {
	if c.User() != "root" {
		return errors.New("open the certificates' keys: permission denied")
	}
	words, err := c.Options().Parse()
	switch {
	case err != nil:
		return err
	case slices.Equal(words, []string{"certs", "check-expiration"}):
		return k.checkExpiration(c)
	case len(words) == 3 && words[0] == "certs" && words[1] == "renew":
		return k.renew(c, words[2])
	case slices.Equal(words, []string{"init", "phase", "certs", "sa"}) && k.ControlPlane != nil:
		return makeAccountKey(c)
	case len(words) == 0:
		return errors.New("usage: kubeadm certs check-expiration | certs renew NAME")
	}
	return c.Unknown(strings.Join(words[:min(len(words), 2)], " "))
}

func (k Kubeadm) certificates(c *hosts.Call) []backend.Certificate {
	var all []backend.Certificate
	if k.ControlPlane != nil {
		all = k.ControlPlane.Certificates()
	}
	if k.Member == nil {
		return all
	}
	own := backend.Certificate{Name: etcdServer, Authority: "etcd-ca"}
	data, _ := c.ReadFile(etcdCertificate) // A certificate that cannot be read has no expiry.
	if chain, err := cert.ParseCertsPEM(data); err == nil {
		own.Expires = chain[0].NotAfter
	}
	return append(all, own)
}

func (k Kubeadm) checkExpiration(c *hosts.Call) error {
	certificates := k.certificates(c)
	if len(certificates) == 0 {
		return c.NotModelled("kubeadm certs for real nodes")
	}
	rows := [][]string{{"CERTIFICATE", "EXPIRES", "RESIDUAL TIME", "CERTIFICATE AUTHORITY", "EXTERNALLY MANAGED"}}
	for _, certificate := range certificates {
		expires := certificate.Expires.UTC()
		if expires.IsZero() {
			rows = append(rows, []string{"!MISSING! " + certificate.Name, "", "", "", ""})
			continue
		}
		left := duration.ShortHumanDuration(time.Until(expires))
		rows = append(rows, []string{certificate.Name, expires.Format("Jan 02, 2006 15:04 MST"), left, certificate.Authority, "no"})
	}
	return c.Table(rows...)
}

func (k Kubeadm) renew(c *hosts.Call, wanted string) error {
	var names []string
	for _, certificate := range k.certificates(c) {
		names = append(names, certificate.Name)
	}
	switch {
	case slices.Contains(names, wanted):
		names = []string{wanted}
	case wanted != "all" || len(names) == 0:
		return c.NotModelled("kubeadm's certificate " + wanted)
	}
	for _, name := range names {
		if err := k.renewOne(c, name); err != nil {
			return fmt.Errorf("renew %s: %w", name, err)
		}
	}
	return nil
}

func (k Kubeadm) renewOne(c *hosts.Call, name string) error {
	if name == etcdServer {
		c.Changed("write", "file", etcdCertificate)
		fmt.Fprintln(c.Stdout, "certificate for serving etcd renewed")
		return k.Member.Reissue(time.Time{})
	}
	file := "/etc/kubernetes/" + name
	if !strings.HasSuffix(name, ".conf") {
		file = "/etc/kubernetes/pki/" + name + ".crt"
	}
	c.Changed("write", "file", file)
	fmt.Fprintln(c.Stdout, "certificate", name, "renewed")
	return k.ControlPlane.RenewCertificate(name, time.Time{})
}
