package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// askLimit is how long a member may take to give its status, which needs no quorum.
const askLimit = 5 * time.Second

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
		a.status = status
		// A learner refuses this.
		list, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
		if err != nil {
			return err
		}
		if info, secure := from.AuthInfo.(credentials.TLSInfo); secure && len(info.State.PeerCertificates) > 0 {
			a.certificate = info.State.PeerCertificates[0]
		}
		a.members = list.Members
		if len(a.members) == 0 {
			return errors.New("its list of members is empty")
		}
		return nil
	})
	return a
}

// askAll asks each of the target's endpoints, side by side.
func askAll(ctx context.Context, v *access.View) ([]answer, error) {
	if v.Etcd == nil {
		return nil, access.ErrNotConfigured
	}
	config, err := v.EtcdTLS()
	if err != nil {
		return nil, err
	}
	return rule.Gather(v.Etcd.Endpoints, func(endpoint string) ([]answer, error) { return []answer{ask(ctx, config, endpoint)}, nil })
}

var firstAnswers = access.Shared(askAll)

// endpoints are the answers, by whether they have a status and a list of members.
type endpoints struct {
	answered, silent []answer
}

func sortAnswers(answers []answer, err error) (c endpoints, _ error) {
	c.answered = rule.Where(answers, func(a answer) bool { return a.err == nil })
	c.silent = rule.Where(answers, func(a answer) bool { return a.err != nil })
	if err == nil && len(c.answered) == 0 {
		// The rules about single members say why none answers.
		return c, plan.Unseen("etcd's leader and room: no member gives its status")
	}
	return c, err
}

func statuses(v *access.View) (endpoints, error) { return sortAnswers(firstAnswers(v)) }

func (c endpoints) hasLeader() bool {
	return slices.ContainsFunc(c.answered, func(a answer) bool { return a.status.Leader != 0 })
}

func (a answer) leads() bool { return a.status.Leader == a.status.Header.GetMemberId() }

func (a answer) name() string {
	for _, m := range a.members {
		if m.ID == a.status.Header.GetMemberId() {
			return m.Name
		}
	}
	return a.endpoint
}
