// Package etcd finds members that refuse TLS handshakes, and restarts those that a restart will cure.
package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/internal/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// Go's TLS server sends this alert when it cannot load its certificate.
const alert = "remote error: tls: internal error"

type member struct {
	*pb.Member
	host   format.Host
	health error
}

type cluster struct {
	*access.Systems
	tls     *tls.Config
	members []*member
	leader  uint64
}

// Detect asks each member for its health over a new connection: an old one would still work.
func Detect(ctx context.Context, s *access.Systems) (diagnoses []plan.Diagnosis, err error) {
	if s.Etcd == nil {
		return nil, access.ErrNotConfigured
	}
	c := &cluster{Systems: s}
	if c.tls, err = etcdclient.TLS(*s.Etcd); err != nil {
		return nil, err
	}
	if err := c.survey(ctx); err != nil {
		return nil, err
	}
	var curable []*member
	repair := plan.Diagnosis{Verify: c.verify}
	for _, m := range c.members {
		if m.health == nil {
			continue
		}
		if !strings.Contains(m.health.Error(), alert) {
			return nil, fmt.Errorf("member %s is unhealthy in a way that has no detector: %w", m.Name, m.health)
		}
		if m.host, err = c.hostOf(ctx, m); err != nil {
			return nil, err
		}
		evidence := fmt.Sprintf("member %s answers %s", m.Name, alert)
		if matches, err := pairOnDiskMatches(ctx, m.host); err != nil {
			return nil, err
		} else if !matches {
			diagnoses = append(diagnoses, plan.Escalate(format.EtcdBadKeypair, m.host.Name, evidence+", and its key on disk does not match its certificate",
				"do not restart it, as it would not come back: issue a new pair first"))
			continue
		}
		curable = append(curable, m)
		repair.Findings = append(repair.Findings, format.Finding{Cause: format.EtcdStaleConfig, Subject: m.host.Name, Evidence: evidence + ", though its files on disk are good"})
	}
	if len(curable) == 0 {
		return diagnoses, nil
	}
	// The leader goes last, so that there is at most one election.
	if i := slices.IndexFunc(curable, func(m *member) bool { return m.ID == c.leader }); i >= 0 {
		curable[i], curable[len(curable)-1] = curable[len(curable)-1], curable[i]
	}
	for _, m := range curable {
		repair.Steps = append(repair.Steps, plan.Step{
			Name: "restart etcd on " + m.host.Name, Reason: "it then reads the files that are on disk; one at a time, since a sick member still votes",
			Run: func(ctx context.Context) error { return c.restart(ctx, m) },
		})
	}
	c.members = curable
	return append(diagnoses, repair), nil
}

// survey lists the members through any endpoint that answers.
func (c *cluster) survey(ctx context.Context) (err error) {
	err = errors.New("no endpoints")
	for _, endpoint := range c.Etcd.Endpoints {
		err = etcdclient.Once(c.tls, endpoint, func(conn *grpc.ClientConn) error {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
			if err != nil {
				return err
			}
			list, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
			for _, m := range list.GetMembers() {
				// A learner serves no linearizable read, and a member that has never started has no address.
				if !m.IsLearner && len(m.ClientURLs) > 0 {
					c.members = append(c.members, &member{Member: m})
				}
			}
			c.leader = status.Leader
			return err
		})
		if err == nil {
			break
		}
	}
	var all sync.WaitGroup
	for _, m := range c.members {
		all.Go(func() { m.health = c.health(ctx, m) })
	}
	all.Wait()
	return err
}

func (c *cluster) health(ctx context.Context, m *member) error {
	return etcdclient.Health(ctx, c.tls, m.ClientURLs[0])
}

// hostOf relies on BOSH naming each member after its instance.
func (c *cluster) hostOf(ctx context.Context, m *member) (format.Host, error) {
	for _, host := range c.HostsOf(format.RoleMaster) {
		id, err := access.Run(ctx, host, "cat /var/vcap/instance/id")
		if err != nil || strings.TrimSpace(id) == m.Name {
			return host, err
		}
	}
	return format.Host{}, fmt.Errorf("member %s refuses TLS, and is on none of the target's masters", m.Name)
}

func pairOnDiskMatches(ctx context.Context, host format.Host) (bool, error) {
	const pair = "/var/vcap/jobs/etcd/config/etcd"
	fromCert, certErr := access.Run(ctx, host, "sudo openssl x509 -in "+pair+".crt -noout -pubkey")
	fromKey, keyErr := access.Run(ctx, host, "sudo openssl pkey -in "+pair+".key -pubout")
	return fromCert == fromKey, errors.Join(certErr, keyErr)
}

func (c *cluster) restart(ctx context.Context, m *member) error {
	for _, host := range c.HostsOf(format.RoleMaster) {
		if state, err := access.JobState(ctx, host, "etcd"); err != nil || state != "running" {
			return cmp.Or(err, fmt.Errorf("etcd on %s is %q, so stopping another member could lose the quorum", host.Name, state))
		}
	}
	if err := access.RestartJob(ctx, m.host, "etcd"); err != nil {
		return err
	}
	return access.Wait(ctx, func(ctx context.Context) error { return c.health(ctx, m) })
}

func (c *cluster) verify(ctx context.Context) (err error) {
	for _, m := range c.members {
		err = cmp.Or(err, c.health(ctx, m))
	}
	return err
}
