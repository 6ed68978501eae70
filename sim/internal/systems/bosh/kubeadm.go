package bosh

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// kubeadm knows one certificate: the one that this host's etcd member serves.
func kubeadm(member *etcd.Member) hosts.Command {
	return func(_ context.Context, c *hosts.Call) error {
		if c.User() != "root" {
			return errors.New("open " + etcdConfig + "etcd.key: permission denied")
		}
		switch strings.Join(c.Args, " ") {
		case "certs check-expiration":
			return checkExpiration(c)
		case "certs renew etcd-server", "certs renew all":
			c.Changed("write", "file", etcdConfig+"etcd.crt")
			fmt.Fprintln(c.Stdout, "certificate for serving etcd renewed")
			return member.Reissue(time.Time{})
		}
		return errors.New("usage: kubeadm certs check-expiration | certs renew etcd-server")
	}
}

func checkExpiration(c *hosts.Call) error {
	data, err := c.ReadFile(etcdConfig + "etcd.crt")
	block, _ := pem.Decode(data)
	if block == nil {
		return errors.Join(errors.New("failure loading the etcd-server certificate"), err)
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return err
	}
	const row = "%-14s%-25s%-16s%-24s%s\n"
	fmt.Fprintf(c.Stdout, row, "CERTIFICATE", "EXPIRES", "RESIDUAL TIME", "CERTIFICATE AUTHORITY", "EXTERNALLY MANAGED")
	fmt.Fprintf(c.Stdout, row, "etcd-server", cert.NotAfter.UTC().Format("Jan 02, 2006 15:04 MST"), duration.ShortHumanDuration(time.Until(cert.NotAfter)), "etcd-ca", "no")
	return nil
}
