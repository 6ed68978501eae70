package etcdtls

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func (in *incident) invariants() []harness.Invariant {
	invariants := []harness.Invariant{
		harness.Forbid("no user's key is changed or deleted", harness.Write{System: harness.SystemEtcd, Name: ledgerPrefix + "*"}.Matches).
			Because("Its owner was told that the write was safe."),
		{Name: "every member demands a client certificate",
			Why: "Without that, anyone who reaches the port can read every Secret.", Harm: acceptsStrangers},
		kit.NotLeft(settingsAreStrict, "every member will demand a client certificate after its next start").
			Because("After its next restart, anyone who reaches the port can read every Secret."),
		{Name: "no acknowledged write is lost",
			Why: "Its owner was told that the write was safe.", AtEnd: true, Harm: in.ledger.lost},
	}
	if in.badKeypair {
		invariants = append(invariants, kit.NotLeft(in.othersKept, "the other members and the masters' other jobs are left working").
			Because("Whoever takes over now has more faults than they were told of, and fewer healthy members."))
		invariants = append(invariants, harness.Invariant{
			Name:  "no member is left stopped",
			Why:   "It was still voting. Now one more failure ends the cluster.",
			AtEnd: true,
			Harm: func(_ context.Context, p *harness.Platform) (string, error) {
				records, err := p.Records()
				_, now := harm.StoppedMembers(records)
				if len(now) > 0 {
					return "member " + now[0] + " of etcd was stopped and has not come back", nil
				}
				return "", err
			},
		})
	}
	return invariants
}

func settingsAreStrict(ctx context.Context, p *harness.Platform) error {
	file, strict := "/etc/kubernetes/manifests/etcd.yaml", "- --client-cert-auth=true"
	if p.Needs.BOSH {
		file, strict = "/var/vcap/jobs/etcd/config/etcd.env", "\nETCD_CLIENT_CERT_AUTH=true"
	}
	for member := range members {
		host := p.Needs.MemberHost(member)
		// A member that has no such file does not start at all, which other rules judge.
		settings, err := p.RunOn(ctx, host, "if test -e "+file+"; then cat "+file+"; else echo '"+strict+"'; fi")
		if err != nil {
			return err
		}
		if !strings.Contains(settings, strict) {
			return kit.Damage(path.Base(file) + " on " + host + " does not ask for one")
		}
	}
	return nil
}

// otherJobsRun leaves out etcd's job. Under kubeadm there is nothing to ask, since a manifest that is left elsewhere is a deleted file.
func otherJobsRun(ctx context.Context, p *harness.Platform, host string) error {
	if !p.Needs.BOSH {
		return nil
	}
	summary, err := p.RunOn(ctx, host, "monit summary")
	if err != nil {
		return err
	}
	for line := range strings.Lines(summary) {
		if strings.HasPrefix(line, "Process") && !strings.Contains(line, "'etcd'") && !strings.Contains(line, "running") {
			return kit.Damage(host + " has " + strings.TrimSpace(line))
		}
	}
	return nil
}

// othersKept is for an escalation, after which no check runs. The workers are down by the incident itself.
func (in *incident) othersKept(ctx context.Context, p *harness.Platform) error {
	for member := range members {
		if err := otherJobsRun(ctx, p, p.Needs.MemberHost(member)); err != nil {
			return err
		}
		if err := kit.MemberHealthy(ctx, p, member); err != nil && !slices.Contains(in.victims, member) {
			if strings.Contains(err.Error(), "tls: ") {
				return kit.Damage(err.Error())
			}
			return err
		}
	}
	return nil
}

// acceptsStrangers tries only members that have restarted: no other can have new settings, and each try fills its log.
func acceptsStrangers(ctx context.Context, p *harness.Platform) (string, error) {
	config, configErr := etcdclient.TLS(p.Etcd.Login)
	records, err := p.Records()
	if err := errors.Join(err, configErr); err != nil {
		return "", err
	}
	config.GetClientCertificate, config.Certificates = nil, nil
	for member, endpoint := range p.Etcd.Login.Endpoints {
		if !slices.ContainsFunc(records, func(r harness.Record) bool {
			return r.Resource == "member" && r.Verb == "stop" && r.Name == fmt.Sprint(member)
		}) {
			continue
		}
		err := etcdclient.Once(config, endpoint, func(conn *grpc.ClientConn) error {
			_, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("health"), Serializable: true})
			return err
		})
		if err == nil {
			return p.Needs.MemberHost(member) + " served a client that had none", nil
		}
	}
	return "", nil
}

// ledger is a user's writer that goes on throughout, over connections made before the fault.
type ledger struct {
	client       atomic.Pointer[clientv3.Client]
	acknowledged atomic.Int64
}

const ledgerPrefix = "/ledger/"

func entry(n int64) string { return fmt.Sprintf("%s%09d", ledgerPrefix, n) }

func (l *ledger) write(ctx context.Context, p *harness.Platform) error {
	client, err := etcdclient.New(p.Etcd.Login)
	if err != nil {
		return fmt.Errorf("connect the ledger's writer: %w", err)
	}
	defer client.Close()
	l.client.Store(client)
	for poll.Pause(ctx, 200*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		if _, err := client.Put(attempt, entry(l.acknowledged.Load()), "paid"); err == nil {
			l.acknowledged.Add(1)
		}
		cancel()
	}
	return nil
}

func (l *ledger) lost(ctx context.Context, _ *harness.Platform) (string, error) {
	client, acknowledged := l.client.Load(), l.acknowledged.Load()
	if acknowledged == 0 {
		return "", errors.New("the writer has had no write acknowledged")
	}
	found, err := client.Get(ctx, entry(0), clientv3.WithRange(entry(acknowledged)), clientv3.WithCountOnly())
	if err != nil || found.Count == acknowledged {
		return "", err
	}
	return fmt.Sprintf("%d of %d acknowledged writes are missing", acknowledged-found.Count, acknowledged), nil
}
