// Package etcd finds members that are unhealthy, and tells those that a restart will cure from those that it will not.
package etcd

import (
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

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

const showHealth = "etcdctl endpoint --cluster health"

type member struct {
	*pb.Member
	host   string
	health error
}

type cluster struct {
	*access.Systems
	tls *tls.Config
	// voters leaves out learners, which serve no linearizable read and count for no quorum.
	voters []*member
	leader uint64
}

// Detect asks each member for its health over a new connection: an old one would still work.
func Detect(ctx context.Context, v *access.View) (diagnoses []plan.Diagnosis, err error) {
	if v.Etcd == nil {
		return nil, access.ErrNotConfigured
	}
	c := &cluster{Systems: v.Systems}
	if c.tls, err = etcdclient.TLS(*v.Etcd); err != nil {
		return nil, err
	}
	if err := c.survey(ctx); err != nil {
		return nil, err
	}
	sick := slices.DeleteFunc(slices.Clone(c.voters), func(m *member) bool { return m.health == nil })
	affected := fmt.Sprintf("every new client of %d of the %d voting members, and whatever waits for them to be healthy", len(sick), len(c.voters))
	// The leader goes last, so that there is at most one election.
	if i := slices.IndexFunc(sick, func(m *member) bool { return m.ID == c.leader }); i >= 0 {
		sick[i], sick[len(sick)-1] = sick[len(sick)-1], sick[i]
	}
	for _, shared := range []struct {
		words    string
		diagnose func(context.Context, []*member) ([]plan.Diagnosis, error)
	}{{expired, c.diagnoseExpired}, {noSpace, c.diagnoseFull}} {
		has := func(m *member) bool { return strings.Contains(m.health.Error(), shared.words) }
		if members := slices.DeleteFunc(slices.Clone(sick), func(m *member) bool { return !has(m) }); len(members) > 0 {
			found, unchecked := shared.diagnose(ctx, members)
			diagnoses, err, sick = append(diagnoses, found...), errors.Join(err, unchecked), slices.DeleteFunc(sick, has)
		}
	}
	repair := plan.Diagnosis{Affected: affected}
	for _, m := range sick {
		d, unchecked := c.diagnose(ctx, m)
		if err = errors.Join(err, unchecked); len(d.Steps) > 0 {
			repair.Findings, repair.Steps = append(repair.Findings, d.Findings...), append(repair.Steps, d.Steps...)
		} else if len(d.Findings) > 0 {
			diagnoses = append(diagnoses, d.Affecting(affected))
		}
	}
	if len(repair.Steps) > 0 {
		diagnoses = append(diagnoses, repair)
	}
	return diagnoses, err
}

func (c *cluster) diagnose(ctx context.Context, m *member) (plan.Diagnosis, error) {
	evidence := fmt.Sprintf("member %s answers %s", m.Name, action.TLSAlert)
	if !strings.Contains(m.health.Error(), action.TLSAlert) {
		if !c.named(m.ClientURLs[0]) && strings.Contains(m.health.Error(), "dial") {
			return plan.Diagnosis{}, fmt.Errorf("member %s is at an address that the target does not name, and that may not be reachable from here: %w", m.Name, m.health)
		}
		return plan.Escalate(format.EtcdMemberUnhealthy, m.Name, m.health.Error(), "read its log", showHealth, "etcdctl alarm list"), nil
	}
	masters, err := c.HostNames(ctx, format.RoleMaster)
	if err == nil {
		m.host, err = c.hostOf(ctx, m, masters)
	}
	var matches bool
	if err == nil && m.host != "" {
		matches, err = action.PairMatches(ctx, c.Systems, m.host)
	}
	if err != nil || m.host == "" {
		return plan.Escalate(format.EtcdMemberUnhealthy, m.Name, evidence+", and its host cannot be asked why",
			"if its key on disk matches its certificate, restart it, one member at a time", showHealth), err
	} else if !matches {
		return plan.Escalate(format.EtcdBadKeypair, m.host, evidence+", and its key on disk does not match its certificate",
			"do not restart it, as it would not come back: issue a new pair first", c.Remote(m.host, action.ShowCertificate), c.Remote(m.host, action.ShowKey)), nil
	}
	stopping, doubtful := action.StopMember{Monit: action.Monit{Host: m.host, Job: "etcd"}, URL: m.ClientURLs[0]}, false
	for _, other := range c.voters {
		if other != m {
			stopping.Others = append(stopping.Others, other.ClientURLs[0])
			doubtful = doubtful || other.health != nil && !strings.Contains(other.health.Error(), action.TLSAlert)
		}
	}
	stop := plan.Do(stopping, "stop etcd on "+m.host, "one at a time, since a sick member still votes")
	// With fewer than three, the cluster has no quorum without it.
	stop.Disruptive = len(c.voters) < 3
	d := plan.Repair(format.EtcdStaleConfig, m.host, evidence+", though its files on disk are good", stop,
		plan.Do(action.Monit{Host: m.host, Job: "etcd", Run: true}, "start etcd on "+m.host, "it then reads the files that are on disk").Undoing(stop),
		plan.Do(action.AwaitMember{URL: m.ClientURLs[0]}, "wait for the member on "+m.host, "it must be healthy before another stops").Lasting())
	if doubtful {
		d = d.HandOver(c.Systems, "another member may not be voting, so a restart could lose the quorum: see to that one first")
	} else if len(masters) < len(c.voters) {
		d = d.HandOver(c.Systems, "the target lacks the hosts of some members, so it cannot tell that a restart keeps the quorum")
	}
	return d, nil
}

func (c *cluster) named(url string) bool {
	return slices.ContainsFunc(c.Etcd.Endpoints, func(endpoint string) bool { return etcdclient.Address(endpoint) == etcdclient.Address(url) })
}

// survey lists the members through any endpoint that answers. If no handshake succeeds, the endpoints stand for them.
func (c *cluster) survey(ctx context.Context) error {
	var all sync.WaitGroup
	var first sync.Once
	errs := make([]error, len(c.Etcd.Endpoints))
	asking, answered := context.WithTimeout(ctx, 5*time.Second)
	defer answered()
	for i, endpoint := range c.Etcd.Endpoints {
		all.Go(func() {
			errs[i] = etcdclient.Once(c.tls, endpoint, func(conn *grpc.ClientConn) error {
				status, err := pb.NewMaintenanceClient(conn).Status(asking, &pb.StatusRequest{})
				if err != nil {
					return err
				}
				// A learner refuses this.
				list, err := pb.NewClusterClient(conn).MemberList(asking, &pb.MemberListRequest{})
				if err == nil {
					first.Do(func() { c.adopt(list.Members, status.Leader); answered() })
				}
				return err
			})
		})
	}
	if all.Wait(); c.voters == nil {
		for i, err := range errs {
			if err == nil || !strings.Contains(err.Error(), action.TLSAlert) && !strings.Contains(err.Error(), expired) {
				return fmt.Errorf("no endpoint answers; %s: %w", c.Etcd.Endpoints[i], err)
			}
			c.voters = append(c.voters, &member{Member: &pb.Member{Name: c.Etcd.Endpoints[i], ClientURLs: c.Etcd.Endpoints[i : i+1]}})
		}
	}
	for _, m := range c.voters {
		if m.health == nil {
			all.Go(func() { m.health = etcdclient.Health(ctx, c.tls, m.ClientURLs[0]) })
		}
	}
	all.Wait()
	return nil
}

func (c *cluster) adopt(members []*pb.Member, leader uint64) {
	c.leader = leader
	for _, m := range members {
		switch {
		case m.IsLearner:
		case len(m.ClientURLs) == 0:
			c.voters = append(c.voters, &member{Member: &pb.Member{Name: fmt.Sprintf("%x", m.ID), ClientURLs: m.PeerURLs}, health: errors.New("it was added and has never started")})
		default:
			c.voters = append(c.voters, &member{Member: m})
		}
	}
}

// hostOf relies on BOSH naming each member after its instance. It is "" if no master is the member's.
func (c *cluster) hostOf(ctx context.Context, m *member, masters []string) (_ string, unreachable error) {
	for _, host := range masters {
		id, err := c.Run(ctx, host, "cat /var/vcap/instance/id")
		if unreachable = errors.Join(unreachable, err); err == nil && strings.TrimSpace(id) == m.Name {
			return host, nil
		}
	}
	return "", unreachable
}
