package action

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// CheckExpiration lists the certificates that kubeadm manages on a host.
const CheckExpiration = "sudo kubeadm certs check-expiration"

// kubeadm shows the time that is left of an expired certificate as <invalid>.
var expiredRow = regexp.MustCompile(`(?m)^!?([\w.-]+) .*<invalid>`)

// ExpiredCertificates asks kubeadm on a host, which goes by that host's clock. An expired authority is among them.
func ExpiredCertificates(ctx context.Context, s *access.Systems, host string) (names []string, err error) {
	table, err := s.Run(ctx, host, CheckExpiration)
	if err != nil {
		return nil, err
	}
	for _, row := range expiredRow.FindAllStringSubmatch(table, -1) {
		names = append(names, row[1])
	}
	return names, nil
}

// RenewCertificate has kubeadm issue one of a host's certificates again, with the names that it had, if it has expired.
type RenewCertificate struct {
	Host string `json:"host"`
	// Name is kubeadm's name for the certificate. The default is etcd-server.
	Name string `json:"name,omitempty"`
}

func (a RenewCertificate) name() string { return cmp.Or(a.Name, "etcd-server") }

func (a RenewCertificate) command() string { return "sudo kubeadm certs renew " + text.Word(a.name()) }

func (a RenewCertificate) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	expired, err := ExpiredCertificates(ctx, s, a.Host)
	return onlyIf(slices.Contains(expired, a.name()), onHost(ctx, s, a.Host, a.command())), err
}

func (a RenewCertificate) Commands(s *access.Systems) []string {
	return []string{s.Remote(a.Host, a.command())}
}
