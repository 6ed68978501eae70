package action

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

func verb(run bool) string {
	if run {
		return "start"
	}
	return "stop"
}

// Monit starts or stops a job. monit acts in the background, and refuses a second action until it has finished the first.
type Monit struct {
	Host string `json:"host"`
	Job  string `json:"job"`
	Run  bool   `json:"run"`
}

func (a Monit) command() string { return access.Monit + verb(a.Run) + " " + text.Word(a.Job) }

func (a Monit) settled(ctx context.Context, s *access.Systems) (access.Jobs, error) {
	jobs, err := s.Jobs(ctx, a.Host)
	if err != nil {
		return "", err
	}
	if jobs.Busy(a.Job) || jobs.State(a.Job) == "" {
		return "", fmt.Errorf("monit on %s has %s as %q", a.Host, a.Job, jobs.State(a.Job))
	}
	return jobs, nil
}

func (a Monit) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var jobs access.Jobs
	err := access.Wait(waiting, func(ctx context.Context) (err error) {
		jobs, err = a.settled(ctx, s)
		return err
	})
	return onlyIf(jobs.Running(a.Job) != a.Run, onHost(ctx, s, a.Host, a.command())), err
}

func (a Monit) Met(ctx context.Context, s *access.Systems) error {
	jobs, err := a.settled(ctx, s)
	if err == nil && a.Run && !jobs.Running(a.Job) {
		return fmt.Errorf("monit on %s has %s as %q", a.Host, a.Job, jobs.State(a.Job))
	}
	return err
}

func (a Monit) Commands(s *access.Systems) []string {
	return []string{s.Remote(a.Host, a.command()), s.Remote(a.Host, access.Monit+"summary") + "  # until nothing is pending"}
}

// TLSAlert is what Go's TLS server sends when it cannot load its certificate.
const TLSAlert = "remote error: tls: internal error"

// The commands that show the public half of an etcd member's certificate and key.
const (
	ShowCertificate = "sudo openssl x509 -in /var/vcap/jobs/etcd/config/etcd.crt -noout -pubkey"
	ShowKey         = "sudo openssl pkey -in /var/vcap/jobs/etcd/config/etcd.key -pubout"
)

// PairMatches reports whether a member could start with the files that are on its disk.
func PairMatches(ctx context.Context, s *access.Systems, host string) (bool, error) {
	fromCert, certErr := s.Run(ctx, host, ShowCertificate)
	fromKey, keyErr := s.Run(ctx, host, ShowKey)
	return fromCert == fromKey, errors.Join(certErr, keyErr)
}

// StopMember stops an etcd member that still refuses TLS, if it can come back and every other master's is running.
type StopMember struct {
	Monit
	URL string `json:"url"`
	// Others are the other voters' addresses.
	Others []string `json:"others,omitempty"`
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
	if !strings.Contains(health.Error(), TLSAlert) {
		return nil, Changed("the member now has another error: " + health.Error())
	}
	matches, err := PairMatches(ctx, s, a.Host)
	if err != nil {
		return nil, err
	}
	if !matches {
		return nil, Changed("its key on disk no longer matches its certificate")
	}
	return stop, a.othersVote(ctx, s)
}

// othersVote asks both the members and monit, because monit calls a member that is cut off or stalled running.
func (a StopMember) othersVote(ctx context.Context, s *access.Systems) error {
	const risk = "so stopping another member could lose the quorum"
	for _, other := range a.Others {
		health := AwaitMember{URL: other}.Met(ctx, s)
		if health != nil && !strings.Contains(health.Error(), TLSAlert) {
			return Changed(fmt.Sprintf("the member at %s may not be voting, %s: %v", other, risk, health))
		}
	}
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
			return Changed(fmt.Sprintf("etcd on %s is %q, %s", master, jobs.State(a.Job), risk))
		}
	}
	return nil
}

// AwaitMember waits until an etcd member is healthy over a new connection.
type AwaitMember struct {
	wait
	URL string `json:"url"`
}

func (a AwaitMember) Met(ctx context.Context, s *access.Systems) error {
	config, err := etcdTLS(s)
	if err != nil {
		return err
	}
	return etcdclient.Health(ctx, config, a.URL)
}

func (AwaitMember) Commands(*access.Systems) []string {
	return []string{"etcdctl endpoint --cluster health"}
}
