package action

import (
	"cmp"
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
	if err == nil && (jobs.Busy(a.Job) || jobs.State(a.Job) == "") {
		err = fmt.Errorf("monit on %s has %s as %q", a.Host, a.Job, jobs.State(a.Job))
	}
	return jobs, err
}

func (a Monit) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var jobs access.Jobs
	err := access.Wait(ctx, func(ctx context.Context) (err error) { jobs, err = a.settled(ctx, s); return err })
	return jobs.Running(a.Job) != a.Run, err
}

func (a Monit) Do(ctx context.Context, s *access.Systems, _ Save) error {
	_, err := s.Run(ctx, a.Host, a.command())
	return err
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

func (a StopMember) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	if running, err := a.Monit.Needed(ctx, s); !running || err != nil {
		return false, err
	}
	if err := (AwaitMember{URL: a.URL}).Met(ctx, s); err == nil {
		return false, nil
	} else if !strings.Contains(err.Error(), TLSAlert) {
		return false, Changed("the member now has another error: " + err.Error())
	}
	if matches, err := PairMatches(ctx, s, a.Host); err != nil || !matches {
		return false, cmp.Or[error](err, Changed("its key on disk no longer matches its certificate"))
	}
	// monit calls a member that is cut off or stalled running.
	for _, other := range a.Others {
		if err := (AwaitMember{URL: other}).Met(ctx, s); err != nil && !strings.Contains(err.Error(), TLSAlert) {
			return false, Changed("the member at " + other + " may not be voting, so stopping another could lose the quorum: " + err.Error())
		}
	}
	masters, err := s.HostNames(ctx, format.RoleMaster)
	for _, master := range masters {
		if jobs, err := s.Jobs(ctx, master); err != nil || !jobs.Running(a.Job) {
			return false, cmp.Or[error](err, Changed(fmt.Sprintf("etcd on %s is %q, so stopping another member could lose the quorum", master, jobs.State(a.Job))))
		}
	}
	return true, err
}

// AwaitMember waits until an etcd member is healthy over a new connection.
type AwaitMember struct {
	wait
	URL string `json:"url"`
}

func (a AwaitMember) Met(ctx context.Context, s *access.Systems) error {
	if s.Etcd == nil {
		return errors.New("the target has no etcd")
	}
	config, err := etcdclient.TLS(*s.Etcd)
	if err != nil {
		return err
	}
	return etcdclient.Health(ctx, config, a.URL)
}

func (AwaitMember) Commands(*access.Systems) []string {
	return []string{"etcdctl endpoint --cluster health"}
}
