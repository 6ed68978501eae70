package action

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// TLSAlert is what Go's TLS server sends when it cannot load its certificate.
const TLSAlert = "remote error: tls: internal error"

// KeyPair is where an etcd member has its serving certificate and its key.
type KeyPair struct {
	CertFile string `json:"certFile"`
	KeyFile  string `json:"keyFile"`
}

// BOSHKeyPair is that of a member which monit runs.
var BOSHKeyPair = KeyPair{CertFile: "/var/vcap/jobs/etcd/config/etcd.crt", KeyFile: "/var/vcap/jobs/etcd/config/etcd.key"}

// ShowCertificate is the command that prints the public key in the certificate.
func (k KeyPair) ShowCertificate() string {
	return text.Command("sudo", "openssl", "x509", "-in", k.CertFile, "-noout", "-pubkey")
}

// ShowKey is the command that prints the public half of the key.
func (k KeyPair) ShowKey() string {
	return text.Command("sudo", "openssl", "pkey", "-in", k.KeyFile, "-pubout")
}

// Matches reports whether a member could start with the files that are on its disk.
func (k KeyPair) Matches(ctx context.Context, s *access.Systems, host string) (bool, error) {
	fromCert, certErr := s.Run(ctx, host, k.ShowCertificate())
	fromKey, keyErr := s.Run(ctx, host, k.ShowKey())
	return fromCert == fromKey, errors.Join(certErr, keyErr)
}

// Refusing is the part of an action that ends the process of a member which refuses TLS.
type Refusing struct {
	URL string `json:"url"`
	// Others are the other voters' addresses.
	Others []string `json:"others,omitempty"`
}

const quorumRisk = "so stopping another member could lose the quorum"

// mayStop says why not, unless the member's error is still the alert, it can come back, and every other member votes.
func (r Refusing) mayStop(ctx context.Context, s *access.Systems, health error, host string, pair KeyPair) error {
	if !strings.Contains(health.Error(), TLSAlert) {
		return Changed("the member now has another error: " + health.Error())
	}
	matches, err := pair.Matches(ctx, s, host)
	if err != nil {
		return err
	}
	if !matches {
		return Changed("its key on disk no longer matches its certificate")
	}
	for _, other := range r.Others {
		health := AwaitMember{URL: other}.Met(ctx, s)
		if health != nil && !strings.Contains(health.Error(), TLSAlert) {
			return Changed(fmt.Sprintf("the member at %s may not be voting, %s: %v", other, quorumRisk, health))
		}
	}
	return nil
}

// StopMember stops monit's job of an etcd member that still refuses TLS, if it can come back and every other master's is running.
type StopMember struct {
	Monit
	Refusing
}

func (a StopMember) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	stop, err := a.Monit.Prepare(ctx, s)
	if err != nil || stop == nil {
		return nil, err
	}
	health := AwaitMember{URL: a.URL}.Met(ctx, s)
	if health == nil {
		return nil, nil
	}
	if err := a.mayStop(ctx, s, health, a.Host, BOSHKeyPair); err != nil {
		return nil, err
	}
	return stop, a.jobsRun(ctx, s)
}

// jobsRun asks monit, which knows of a stop that is pending while the member still answers.
func (a StopMember) jobsRun(ctx context.Context, s *access.Systems) error {
	masters, err := s.HostNames(ctx, format.RoleMaster)
	if err != nil {
		return err
	}
	for _, master := range masters {
		jobs, err := s.Jobs(ctx, master)
		if err != nil {
			return err
		}
		if !jobs.Running(a.Job) {
			return Changed(fmt.Sprintf("etcd on %s is %q, %s", master, jobs.State(a.Job), quorumRisk))
		}
	}
	return nil
}

// RestartMember stops the container of an etcd member that is a static pod, on the same evidence as StopMember.
// The kubelet starts it again, so nothing is left to put back if heal is interrupted.
type RestartMember struct {
	Host string `json:"host"`
	KeyPair
	Refusing
}

// StopEtcdContainer is the command for that.
const StopEtcdContainer = "sudo crictl stop $(sudo crictl ps -q --name '^etcd$')"

func (a RestartMember) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	health := AwaitMember{URL: a.URL}.Met(ctx, s)
	if health == nil {
		return nil, nil
	}
	// A container that an earlier heal has stopped does not get as far as TLS until the kubelet has started the next.
	if !strings.Contains(health.Error(), "tls: ") {
		return nil, nil
	}
	return onHost(ctx, s, a.Host, StopEtcdContainer), a.mayStop(ctx, s, health, a.Host, a.KeyPair)
}

func (a RestartMember) Commands(s *access.Systems) []string {
	return []string{s.Remote(a.Host, StopEtcdContainer)}
}

// AwaitMember waits until an etcd member is healthy over a new connection.
type AwaitMember struct {
	wait
	URL string `json:"url"`
}

func (a AwaitMember) Met(ctx context.Context, s *access.Systems) error {
	config, err := s.EtcdTLS()
	if err != nil {
		return err
	}
	return etcdclient.Health(ctx, config, a.URL)
}

func (AwaitMember) Commands(*access.Systems) []string {
	return []string{"etcdctl endpoint --cluster health"}
}
