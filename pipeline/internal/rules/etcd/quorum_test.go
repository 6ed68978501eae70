package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

// fakeMember is a fake member of etcd, one of three.
type fakeMember struct {
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedClusterServer
	status *pb.StatusResponse
}

func (m *fakeMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return m.status, nil
}

func (m *fakeMember) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	return &pb.MemberListResponse{Members: []*pb.Member{{ID: 1, Name: "one"}, {ID: 2, Name: "two"}, {ID: 3, Name: "three"}}}, nil
}

func serve(t *testing.T, status *pb.StatusResponse, certificate tls.Certificate) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&certificate)))
	pb.RegisterMaintenanceServer(server, &fakeMember{status: status})
	pb.RegisterClusterServer(server, &fakeMember{})
	go server.Serve(listener) //nolint:errcheck // It serves until it is stopped.
	t.Cleanup(server.Stop)
	return "https://" + listener.Addr().String()
}

func TestTheClusterAsAWhole(t *testing.T) {
	const mib = 1 << 20
	certificate := pki.NewCA("etcd").Issue(pki.Subject{Name: "one"}).TLS()
	for _, c := range []struct {
		name                  string
		leader                uint64
		size, inUse, revision int64
		want                  format.Cause
	}{
		{name: "healthy", leader: 1, size: 50, inUse: 20, revision: 100},
		{name: "no leader", revision: 100, want: "etcd-no-leader"},
		{name: "a large file", leader: 1, size: 95, inUse: 20, revision: 100, want: nearlyFull},
		{name: "much live data", leader: 1, size: 85, inUse: 82, revision: 100, want: nearlyFull},
		{name: "restored", leader: 1, revision: 40, want: restoreRewind},
		{name: "a follower lags", leader: 2, revision: 40},
	} {
		t.Run(c.name, func(t *testing.T) {
			cached := ruletest.Text(http.StatusOK, `{"metadata":{"resourceVersion":"90"}}`)
			cluster := ruletest.Cluster{Paths: map[string]http.HandlerFunc{"/api/v1/pods": cached}}.Start(t)
			status := &pb.StatusResponse{
				Header: &pb.ResponseHeader{MemberId: 1, Revision: c.revision}, Leader: c.leader,
				DbSize: c.size * mib, DbSizeInUse: c.inUse * mib, DbSizeQuota: 100 * mib,
			}
			cluster.Etcd = &format.Etcd{Endpoints: []string{serve(t, status, certificate)}, Insecure: true}
			view := cluster.Look(t.Context())
			for _, r := range rule.Registered() {
				if !slices.Contains([]format.Cause{"etcd-no-leader", nearlyFull, restoreRewind, certExpiring, staleMember, dataLost}, r.Cause) {
					continue
				}
				found, err := r.Detect(t.Context(), view)
				if err != nil || (len(found) > 0) != (r.Cause == c.want) {
					t.Errorf("%s: got %v, %v", r.Cause, found, err)
				}
			}
		})
	}
}

// serveEarlier is a member from before etcd 3.6, whose status has no quota. Its database takes 95 MiB.
func serveEarlier(t *testing.T, metrics http.HandlerFunc) string {
	calls := grpc.NewServer()
	pb.RegisterMaintenanceServer(calls, &fakeMember{status: &pb.StatusResponse{DbSize: 95 << 20}})
	pb.RegisterClusterServer(calls, &fakeMember{})
	mux := http.NewServeMux()
	mux.Handle("POST /", calls)
	mux.Handle("GET /metrics", metrics)
	server := httptest.NewUnstartedServer(mux)
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheRoomOfAnEarlierEtcd(t *testing.T) {
	quota := func(value string) http.HandlerFunc {
		return ruletest.Metrics("# TYPE etcd_server_quota_backend_bytes gauge", "etcd_server_quota_backend_bytes "+value)
	}
	small, absent := quota("1.048576e+08"), ruletest.Text(http.StatusNotFound, "")
	for name, c := range map[string]struct {
		members []http.HandlerFunc
		found   int
		unseen  bool
	}{
		"nearly full":                    {members: []http.HandlerFunc{small, small}, found: 1},
		"room to spare":                  {members: []http.HandlerFunc{quota("2.147483648e+09")}},
		"no limit":                       {members: []http.HandlerFunc{quota("-1")}},
		"no metrics":                     {members: []http.HandlerFunc{absent}, unseen: true},
		"other metrics":                  {members: []http.HandlerFunc{ruletest.Metrics()}, unseen: true},
		"not a number":                   {members: []http.HandlerFunc{quota("NaN")}, unseen: true},
		"zero":                           {members: []http.HandlerFunc{quota("0")}, unseen: true},
		"only the second member can say": {members: []http.HandlerFunc{absent, small}, found: 1, unseen: true},
	} {
		t.Run(name, func(t *testing.T) {
			etcd := &format.Etcd{Insecure: true}
			for _, metrics := range c.members {
				etcd.Endpoints = append(etcd.Endpoints, serveEarlier(t, metrics))
			}
			found, err := detectNearlyFull(t.Context(), access.New(format.Target{Etcd: etcd}).Look(t.Context()))
			_, unseen := errors.AsType[plan.Unseen](err)
			if len(found) != c.found || unseen != c.unseen || err != nil && !unseen {
				t.Errorf("got %v, %v", found, err)
			}
		})
	}
}

func TestACertificateNearItsEnd(t *testing.T) {
	certificate := pki.NewCA("etcd").Issue(pki.Subject{Name: "one", Expires: time.Now().Add(2 * time.Minute)}).TLS()
	systems := access.New(format.Target{Etcd: &format.Etcd{Endpoints: []string{serve(t, &pb.StatusResponse{}, certificate)},
		Insecure: true}})
	if found, err := detectExpiring(t.Context(), systems.Look(t.Context())); len(found) != 1 {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestOnlyAMemberThatTakesNoConnectionIsAbsent(t *testing.T) {
	members := []*pb.Member{{Name: "refuses", ClientURLs: []string{"https://a:1"}},
		{Name: "bad-tls", ClientURLs: []string{"https://b:1"}}, {Name: "unnamed"}}
	c := endpoints{
		answered: []answer{{status: &pb.StatusResponse{Leader: 1}, members: members}},
		silent: []answer{{endpoint: "a:1", err: errors.New("connection refused")},
			{endpoint: "b:1", err: errors.New("remote error: tls: internal error")}},
	}
	if absent := c.absent(); len(absent) != 1 || absent[0].Name != "refuses" {
		t.Errorf("got %v", absent)
	}
}

func TestWhyAMemberIsAbsent(t *testing.T) {
	const bootstrapped = `{"level":"fatal","error":"member 8e9e05c52164694d has already been bootstrapped"}`
	for _, c := range []struct {
		absentee
		stale, lost bool
	}{
		{absentee: absentee{}, stale: true},
		{absentee: absentee{host: "master/2", stopped: "by monit"}, stale: true},
		{absentee: absentee{host: "master/2", stopped: "by monit", empty: true}, stale: true},
		{absentee: absentee{host: "master/2", stopped: "by monit", log: bootstrapped}, lost: true},
		{absentee: absentee{host: "master/2", log: "no space left on device"}},
	} {
		c.Member = &pb.Member{Name: "three"}
		if (diagnoseStale(nil, c.absentee) != nil) != c.stale || (diagnoseLost(nil, c.absentee) != nil) != c.lost {
			t.Errorf("stopped %q and log %q: want stale %t and lost %t", c.stopped, c.log, c.stale, c.lost)
		}
	}
}
