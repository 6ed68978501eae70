package fakes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Handshake is how a member answers a new connection.
type Handshake int

// The ways in which it can.
const (
	Good Handshake = iota
	// NoCertificate sends the alert of a server that cannot load its certificate.
	NoCertificate
	Expired
	Closed
)

// Etcd is a cluster that answers the calls of doctor and heal. Its members are called m0, m1 and so on, and m0 leads.
type Etcd struct {
	Members []Handshake
	// Unreachable makes the members advertise an address at which nothing listens.
	Unreachable bool
	// Full raises NOSPACE.
	Full        bool
	Size, Quota int64
	// Version is 3.6.5 by default. TornSnapshot makes a snapshot differ from its checksum.
	Version      string
	TornSnapshot bool
	// Keys has the size of each key's value.
	Keys map[string]int
	// Syncs, if set, has a member's quick and slow syncs at each reading of its metrics, which are counted from 0.
	Syncs func(member, reading int) (quick, slow int)

	mu      sync.Mutex
	listed  []*pb.Member
	changes []string
}

// Install serves the members until the test ends, and returns their endpoints.
func (e *Etcd) Install(t *testing.T, s *access.Systems) []string {
	t.Helper()
	ca := pki.NewCA("etcd")
	s.Etcd = &format.Etcd{CAFile: filepath.Join(t.TempDir(), "ca.crt")}
	if err := os.WriteFile(s.Etcd.CAFile, ca.Cert, 0o600); err != nil {
		t.Fatal(err)
	}
	for i, handshake := range e.Members {
		subject := pki.Subject{Name: "etcd", Hosts: []string{"127.0.0.1"}}
		if handshake == Expired {
			subject.Expires = time.Now().Add(-time.Minute)
		}
		pair := ca.Issue(subject).TLS()
		config := &tls.Config{NextProtos: []string{"h2"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			switch handshake {
			case NoCertificate:
				return nil, os.ErrNotExist
			case Closed:
				return nil, errors.Join(net.ErrClosed, hello.Conn.Close())
			}
			return &pair, nil
		}}
		listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
		if err != nil {
			t.Fatal(err)
		}
		m, server := &member{cluster: e, id: uint64(i + 1)}, grpc.NewServer()
		pb.RegisterMaintenanceServer(server, m)
		pb.RegisterClusterServer(server, m)
		pb.RegisterKVServer(server, m)
		web := &http.Server{Handler: m.withMetrics(server), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
		t.Cleanup(func() { _ = web.Close() })
		endpoint := "https://" + listener.Addr().String()
		advertised := endpoint
		if e.Unreachable {
			gone := httptest.NewTLSServer(nil)
			gone.Close()
			advertised = gone.URL
		}
		s.Etcd.Endpoints = append(s.Etcd.Endpoints, endpoint)
		e.mu.Lock()
		e.listed = append(e.listed, &pb.Member{ID: m.id, Name: fmt.Sprint("m", i), ClientURLs: []string{advertised}})
		e.mu.Unlock()
		go web.Serve(listener) //nolint:errcheck // It serves until it is stopped.
	}
	return s.Etcd.Endpoints
}

// Changes lists the calls that changed something.
func (e *Etcd) Changes() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.changes)
}

func (e *Etcd) note(change string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.changes = append(e.changes, change)
}

type member struct {
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedClusterServer
	pb.UnimplementedKVServer
	cluster *Etcd
	id      uint64
}

func (m *member) withMetrics(calls http.Handler) http.Handler {
	var readings atomic.Int64
	mux := http.NewServeMux()
	mux.Handle("/", calls)
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		var quick, slow int
		if m.cluster.Syncs != nil {
			quick, slow = m.cluster.Syncs(int(m.id)-1, int(readings.Add(1))-1)
		}
		fmt.Fprintf(w, "%s_bucket{le=\"0.128\"} %d\n%[1]s_count %[3]d\n", "etcd_disk_wal_fsync_duration_seconds", quick, quick+slow)
	})
	return mux
}

func (m *member) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	header := &pb.ResponseHeader{MemberId: m.id, Revision: 7}
	e := m.cluster
	return &pb.StatusResponse{Header: header, Leader: 1, Version: cmp.Or(e.Version, "3.6.5"), DbSize: e.Size, DbSizeQuota: e.Quota}, nil
}

func (m *member) Snapshot(_ *pb.SnapshotRequest, stream pb.Maintenance_SnapshotServer) error {
	database := []byte("database")
	checksum := sha256.Sum256(database)
	if m.cluster.TornSnapshot {
		database = database[1:]
	}
	return errors.Join(stream.Send(&pb.SnapshotResponse{Blob: database}), stream.Send(&pb.SnapshotResponse{Blob: checksum[:]}))
}

func (m *member) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	return &pb.MemberListResponse{Members: m.cluster.listed}, nil
}

func (m *member) Alarm(_ context.Context, request *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	if request.Action == pb.AlarmRequest_DEACTIVATE {
		m.cluster.note("disarm")
	}
	if !m.cluster.Full || slices.Contains(m.cluster.Changes(), "disarm") {
		return &pb.AlarmResponse{}, nil
	}
	return &pb.AlarmResponse{Alarms: []*pb.AlarmMember{{MemberID: 1, Alarm: pb.AlarmType_NOSPACE}}}, nil
}

func (m *member) Defragment(context.Context, *pb.DefragmentRequest) (*pb.DefragmentResponse, error) {
	m.cluster.note("defragment")
	return &pb.DefragmentResponse{}, nil
}

func (m *member) Compact(context.Context, *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	m.cluster.note("compact")
	return &pb.CompactionResponse{}, nil
}

// Range answers a scan with one key at a time, so that its caller has to follow the pages.
func (m *member) Range(_ context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	for _, key := range slices.Sorted(maps.Keys(m.cluster.Keys)) {
		if len(request.RangeEnd) > 0 && key >= string(request.Key) {
			return &pb.RangeResponse{More: true, Kvs: []*mvccpb.KeyValue{{Key: []byte(key), Value: make([]byte, m.cluster.Keys[key])}}}, nil
		}
	}
	return &pb.RangeResponse{}, nil
}
