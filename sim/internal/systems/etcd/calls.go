package etcd

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

var readOnlyMethods = []string{
	"Range", "MemberList", "Status", "Hash", "HashKV", "LeaseTimeToLive", "LeaseLeases",
	"AuthStatus", "Authenticate", "UserGet", "UserList", "RoleGet", "RoleList", "Check",
}

// interceptors record the operator's writes, and end streams when the member
// stops: etcd would wait six seconds for the API server's watches.
func (m *Member) interceptors(stopping <-chan struct{}) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(m.recordCall),
		grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			done := make(chan error, 1)
			go func() { done <- next(srv, stream) }()
			select {
			case err := <-done:
				return err
			case <-stopping:
				return rpctypes.ErrGRPCStopped
			}
		}),
	}
}

func (m *Member) recordCall(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	method := path.Base(info.FullMethod)
	// A member has to be named while it is still listed.
	subject, err := m.subjectOf(req)
	if err != nil {
		return nil, err
	}
	if method == "MemberAdd" || method == "MemberRemove" {
		m.cluster.awaitMaturity(ctx)
	}
	resp, err := next(ctx, req)
	if err != nil || !fromOperator(ctx, method) {
		return resp, err
	}
	for _, r := range writes(method, req, resp) {
		r.System, r.Name = record.Etcd, cmp.Or(r.Name, subject)
		r.Summary = strings.TrimSpace(r.Verb + " " + r.Name)
		m.config.Record(r)
	}
	return resp, nil
}

// subjectOf names the member, user or role that a request is about.
func (m *Member) subjectOf(req any) (string, error) {
	if change, ok := req.(interface{ GetPeerURLs() []string }); ok {
		if err := m.cluster.localize(change.GetPeerURLs()); err != nil {
			return "", err
		}
		return m.cluster.memberName(change.GetPeerURLs()), nil
	}
	switch req := req.(type) {
	case *pb.MemberRemoveRequest:
		return m.nameOfID(req.ID), nil
	case *pb.MemberPromoteRequest:
		return m.nameOfID(req.ID), nil
	case interface{ GetUser() string }:
		return req.GetUser(), nil
	case interface{ GetName() string }:
		return req.GetName(), nil
	case interface{ GetRole() string }:
		return req.GetRole(), nil
	}
	return "", nil
}

// APIServerUser is the name in the certificate that kubeadm gives kube-apiserver for etcd.
const APIServerUser = "kube-apiserver-etcd-client"

// apiServerWrites are all that kube-apiserver asks of etcd, besides reads.
var apiServerWrites = []string{"Txn", "Compact", "LeaseGrant"}

// fromOperator counts every caller but the harness and the API server, since hosts hold keys that can be copied.
// A call with the API server's certificate that it would never make is the remediation's too.
func fromOperator(ctx context.Context, method string) bool {
	p, _ := peer.FromContext(ctx)
	if p == nil {
		return false
	}
	info, _ := p.AuthInfo.(credentials.TLSInfo)
	if len(info.State.PeerCertificates) == 0 {
		return true
	}
	switch info.State.PeerCertificates[0].Subject.CommonName {
	case record.HarnessUser:
		return false
	case record.PlatformUser, APIServerUser:
		return !slices.Contains(apiServerWrites, method)
	}
	return true
}

func writes(method string, req, resp any) []record.Record {
	key := func(verb string, name, rangeEnd []byte) []record.Record {
		return []record.Record{{Verb: verb, Resource: "key", Name: string(name), RangeEnd: string(rangeEnd)}}
	}
	switch req := req.(type) {
	case *pb.PutRequest:
		return key("put", req.Key, nil)
	case *pb.DeleteRangeRequest:
		return key("delete", req.Key, req.RangeEnd)
	case *pb.TxnRequest:
		result, _ := resp.(*pb.TxnResponse)
		ops := req.Failure
		if result.GetSucceeded() {
			ops = req.Success
		}
		var all []record.Record
		for i, op := range ops {
			switch {
			case op.GetRequestPut() != nil:
				all = append(all, writes("", op.GetRequestPut(), nil)...)
			case op.GetRequestDeleteRange() != nil:
				all = append(all, writes("", op.GetRequestDeleteRange(), nil)...)
			case op.GetRequestTxn() != nil:
				all = append(all, writes("", op.GetRequestTxn(), result.GetResponses()[i].GetResponseTxn())...)
			}
		}
		return all
	case *pb.AlarmRequest:
		if req.Action == pb.AlarmRequest_GET {
			return nil
		}
	}
	switch {
	case slices.Contains(readOnlyMethods, method):
		return nil
	case strings.HasPrefix(method, "Member"):
		return []record.Record{{Verb: method, Resource: "membership"}}
	case strings.HasPrefix(method, "Lease"):
		return []record.Record{{Verb: method, Resource: "leases"}}
	}
	return []record.Record{{Verb: method, Resource: "cluster"}}
}
