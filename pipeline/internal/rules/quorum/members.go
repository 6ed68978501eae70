// Package quorum has the rules about etcd as a whole: its leader, its room, its membership and its revision.
package quorum

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// askLimit is how long a member may take to give its status, which needs no quorum.
const askLimit = 3 * time.Second

// answer is what one endpoint of the target says.
type answer struct {
	endpoint    string
	status      *pb.StatusResponse
	members     []*pb.Member
	certificate *x509.Certificate
	err         error
}

func ask(ctx context.Context, config *tls.Config, endpoint string) answer {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	a := answer{endpoint: endpoint}
	a.err = etcdclient.Once(config, endpoint, func(conn *grpc.ClientConn) error {
		var from peer.Peer
		status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}, grpc.Peer(&from))
		if err != nil {
			return err
		}
		list, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
		if err != nil {
			return err
		}
		if info, secure := from.AuthInfo.(credentials.TLSInfo); secure && len(info.State.PeerCertificates) > 0 {
			a.certificate = info.State.PeerCertificates[0]
		}
		a.status, a.members = status, list.Members
		return nil
	})
	return a
}

// cluster is what the target's endpoints say.
type cluster struct {
	answered, silent []answer
}

func askAll(ctx context.Context, v *access.View) (c cluster, err error) {
	if v.Etcd == nil {
		return c, access.ErrNotConfigured
	}
	config, err := etcdclient.TLS(*v.Etcd)
	if err != nil {
		return c, err
	}
	answers := make([]answer, len(v.Etcd.Endpoints))
	var all sync.WaitGroup
	for i, endpoint := range v.Etcd.Endpoints {
		all.Go(func() { answers[i] = ask(ctx, config, endpoint) })
	}
	all.Wait()
	c.answered = rule.Where(answers, func(a answer) bool { return a.err == nil })
	c.silent = rule.Where(answers, func(a answer) bool { return a.err != nil })
	if len(c.answered) == 0 {
		// The rules about single members say why none answers.
		return c, plan.Unseen("etcd's leader and room: no member gives its status")
	}
	return c, nil
}

var statuses = access.Shared(askAll)

func (c cluster) hasLeader() bool {
	return slices.ContainsFunc(c.answered, func(a answer) bool { return a.status.Leader != 0 })
}

func (a answer) name() string {
	for _, m := range a.members {
		if m.ID == a.status.Header.GetMemberId() {
			return m.Name
		}
	}
	return a.endpoint
}

// absent lists the voting members that the others know and that take no connection.
// One that fails a handshake is running, and one at an address that the target does not name may only be out of reach.
func (c cluster) absent() (members []*pb.Member) {
	if !c.hasLeader() {
		return nil
	}
	for _, m := range c.answered[0].members {
		gone := slices.ContainsFunc(c.silent, func(a answer) bool {
			named := slices.ContainsFunc(m.ClientURLs, func(url string) bool {
				return etcdclient.Address(url) == etcdclient.Address(a.endpoint)
			})
			return named && !strings.Contains(a.err.Error(), "tls: ") && !strings.Contains(a.err.Error(), "x509: ")
		})
		if gone && !m.IsLearner {
			members = append(members, m)
		}
	}
	return members
}

// absentee is an absent member, and what its host says.
type absentee struct {
	*pb.Member
	// host is empty if every master has answered, and none is the member's.
	host string
	// job is monit's word for its etcd, and log is the end of its log.
	job, log string
	// empty is true if the host has said that it has none of the member's data.
	empty bool
}

const (
	logPath  = "/var/vcap/sys/log/etcd/etcd.stderr.log"
	showData = "sudo sh -c 'test -d /var/vcap/store/etcd/member/wal || echo empty'"
)

// absentees relies on BOSH naming each member after its instance. Without the hosts there are none.
var absentees = access.Shared(func(ctx context.Context, v *access.View) (found []absentee, err error) {
	c, err := statuses(v)
	if len(c.absent()) == 0 {
		return nil, err
	}
	masters, err := v.HostNames(ctx, format.RoleMaster)
	if err != nil || len(masters) == 0 {
		return nil, plan.Unseen("why a member of etcd is away: the target has no way to its host")
	}
	hosts := map[string]string{}
	for _, host := range masters {
		if id, err := v.Run(ctx, host, "cat /var/vcap/instance/id"); err == nil {
			hosts[strings.TrimSpace(id)] = host
		}
	}
	for _, m := range c.absent() {
		a := absentee{Member: m, host: hosts[m.Name]}
		if a.host == "" && (len(hosts) < len(masters) || hosts[c.answered[0].name()] == "") {
			continue
		}
		if a.host != "" {
			// A host that cannot say gives no evidence, and etcd-member-unhealthy then stands.
			jobs, _ := v.Jobs(ctx, a.host)
			a.job = jobs.State("etcd")
			a.log, _ = v.Run(ctx, a.host, "sudo tail -n 20 "+logPath)
			data, _ := v.Run(ctx, a.host, showData)
			a.empty = strings.TrimSpace(data) == "empty"
		}
		found = append(found, a)
	}
	return found, nil
})

func eachAbsentee(diagnose func(absentee) *plan.Diagnosis) rule.Detect {
	return func(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
		all, err := absentees(v)
		for _, a := range all {
			if d := diagnose(a); d != nil {
				found = append(found, *d)
			}
		}
		return found, err
	}
}

// forgotten has etcd's words for a member whose peers remember more than it does. They are in
// https://github.com/etcd-io/etcd/blob/main/server/etcdserver/bootstrap.go and https://github.com/etcd-io/raft/blob/main/log.go.
var forgotten = regexp.MustCompile(`member \w+ has already been bootstrapped|Was the raft log corrupted, truncated, or lost\?`)

func (a absentee) escalate(cause format.Cause, evidence, advice string, commands ...string) plan.Diagnosis {
	commands = append([]string{"etcdctl member list", fmt.Sprintf("etcdctl member remove %x", a.ID)}, commands...)
	d := plan.Escalate(cause, cmp.Or(a.host, a.Name), evidence, advice, commands...)
	return d.Affecting("the cluster's tolerance of another failure, and any new member").
		Through(plan.Object{Kind: "EtcdMember", Name: a.Name})
}
