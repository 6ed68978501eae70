package etcd

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// freePorts stays below the ephemeral range, where a connection could take a stopped member's port.
func freePorts(t *testing.T) (ports [2 * Size]int) {
	found := 0
	for port := 19000; port < 20000; port += 2 {
		// Holding the port next to it keeps another test process off this one.
		claim, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port + 1}); err == nil {
			l.Close()
			ports[found] = port + 1
			if found++; found == len(ports) {
				return ports
			}
		}
	}
	t.Fatal("no free loopback ports")
	return ports
}

func TestCluster(t *testing.T) {
	g, ca, log := NewWithT(t), pki.NewCA("test"), tailbuf.New(1<<20)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var mu sync.Mutex
	var records []record.Record
	taken := func() []record.Record {
		mu.Lock()
		defer mu.Unlock()
		all := records
		records = nil
		return all
	}
	c, err := New(Config{
		Dir: t.TempDir(), CA: ca, Ports: freePorts(t), Log: func(int) io.Writer { return log },
		Hosts: []Host{
			{Name: "a", Hostname: "a.site", IP: "10.0.1.20"}, {Name: "b", Hostname: "b.site", IP: "10.0.1.21"},
			{Name: "c", Hostname: "c.site", IP: "10.0.1.22"},
		},
		Record: func(r record.Record) {
			mu.Lock()
			defer mu.Unlock()
			records = append(records, r)
		},
	})
	g.Expect(err).NotTo(HaveOccurred())
	for _, m := range c.Members {
		t.Cleanup(m.Stop)
	}
	g.Expect(c.Start(ctx)).To(Succeed())
	as := func(user string) *tls.Config {
		return &tls.Config{RootCAs: ca.Pool(), Certificates: []tls.Certificate{ca.Issue(pki.Subject{Name: user}).TLS()}}
	}
	endpoints, m := c.Endpoints("127.0.0.1"), c.Members[0]
	health := func(member int) error { return etcdclient.Health(ctx, as(record.HarnessUser), endpoints[member]) }
	// A member that has just started or stopped can set off an election.
	awaitHealth := func(g *WithT, member int) { g.Eventually(ctx, health).WithArguments(member).Should(Succeed()) }
	awaitHealth(g, 0)

	t.Run("only the operator's writes are recorded", func(t *testing.T) {
		g := NewWithT(t)
		taken()
		for _, user := range []string{record.PlatformUser, record.HarnessUser, record.OperatorUser, "copied-from-a-host"} {
			g.Expect(etcdclient.Once(as(user), endpoints[0], func(conn *grpc.ClientConn) error {
				_, err := pb.NewKVClient(conn).Put(ctx, &pb.PutRequest{Key: []byte(user)})
				return err
			})).To(Succeed())
			g.Expect(etcdclient.Health(ctx, as(user), endpoints[0])).To(Succeed())
		}
		put := func(key string) record.Record {
			return record.Record{System: record.Etcd, Verb: "put", Resource: "key", Name: key, Summary: "put " + key}
		}
		g.Expect(taken()).To(Equal([]record.Record{put(record.PlatformUser), put(record.OperatorUser), put("copied-from-a-host")}),
			"the API server never sends a plain Put")
	})

	t.Run("advancing raises the revision and leaves no key", func(t *testing.T) {
		g := NewWithT(t)
		revision := func() int64 { return c.mostCurrent().KV().Rev() }
		before := revision()
		g.Expect(c.Advance(ctx, 300)).To(Succeed())
		g.Expect(revision()).To(BeNumerically(">=", before+300))
		g.Expect(c.Items(ctx).Items).NotTo(ContainElement(HaveField("Name", "/heartbeat")))
		g.Expect(taken()).To(BeEmpty())
	})

	t.Run("a slow disk shows in the member's own warnings and metrics", func(t *testing.T) {
		g := NewWithT(t)
		leader, err := c.Leader(ctx)
		g.Expect(err).NotTo(HaveOccurred())
		c.Members[leader].SlowDisk(250 * time.Millisecond)
		defer c.Members[leader].SlowDisk(0)
		slowSyncs := func(member int) (float64, error) {
			syncs, err := etcdclient.ReadSyncs(ctx, as(record.HarnessUser), endpoints[member])
			return syncs.Slow, err
		}
		g.Eventually(ctx, func(g Gomega) {
			g.Expect(c.Advance(ctx, 1)).To(Succeed())
			g.Expect(slowSyncs(leader)).To(BeNumerically(">", 0))
			g.Expect(log.String()).To(ContainSubstring("took too long"))
		}).Should(Succeed())
	})

	t.Run("the log has the host's names", func(t *testing.T) {
		NewWithT(t).Expect(log.String()).To(And(
			ContainSubstring(`"data-dir":"/var/vcap/store/etcd"`), ContainSubstring("https://b.site:2380"), Not(ContainSubstring(m.dir))))
	})

	t.Run("a client needs a certificate", func(t *testing.T) {
		NewWithT(t).Expect(etcdclient.Health(ctx, &tls.Config{RootCAs: ca.Pool()}, endpoints[0])).NotTo(Succeed())
	})

	t.Run("a restart cures a replaced configuration", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(m.ReplaceConfig(false)).To(Succeed())
		g.Expect(health(0)).To(MatchError(ContainSubstring("remote error: tls: internal error")))
		g.Expect(m.Start()).To(Succeed())
		g.Expect(health(0)).NotTo(Succeed(), "starting a running member changes nothing")
		awaitHealth(g, 1)

		m.Stop()
		g.Expect(m.Running()).To(BeFalse())
		g.Expect(m.Start()).To(Succeed())
		awaitHealth(g, 0)
		g.Expect(taken()).To(HaveExactElements(
			And(HaveField("Summary", "stop member 0"), HaveField("Consequence", true)),
			And(HaveField("Summary", "start member 0"), HaveField("Consequence", true))))
	})

	t.Run("a member that lost its data rejoins as a new one", func(t *testing.T) {
		g, lost := NewWithT(t), c.Members[2]
		call := func(use func(pb.ClusterClient) error) func() error {
			return func() error {
				return etcdclient.Once(as(record.OperatorUser), endpoints[0], func(conn *grpc.ClientConn) error { return use(pb.NewClusterClient(conn)) })
			}
		}
		add := func(url string) func() error {
			return call(func(cluster pb.ClusterClient) error {
				_, err := cluster.MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{url}})
				return err
			})
		}
		id := uint64(lost.server.Load().Server.MemberID())
		g.Expect(lost.LoseData()).To(Succeed())
		g.Expect(lost.Start()).To(MatchError(ContainSubstring("has already been bootstrapped")))
		g.Eventually(ctx, call(func(cluster pb.ClusterClient) error {
			_, err := cluster.MemberRemove(ctx, &pb.MemberRemoveRequest{ID: id})
			return err
		})).Should(Succeed())
		g.Expect(c.Items(ctx).Items).NotTo(ContainElement(And(HaveField("Resource", "members"), HaveField("Name", "2"))))
		g.Expect(lost.Start()).To(MatchError(ContainSubstring("member count is unequal")))
		g.Expect(add("https://elsewhere.invalid:2380")()).To(MatchError(ContainSubstring("is not modelled")))
		g.Eventually(ctx, add("https://"+lost.Hostname+":2380")).WithPolling(200 * time.Millisecond).Should(Succeed())
		g.Expect(lost.Start()).To(Succeed())
		awaitHealth(g, 2)
		g.Expect(taken()).To(ContainElements(HaveField("Summary", "MemberRemove 2"), HaveField("Summary", "MemberAdd 2")))
		g.Expect(c.Items(ctx).Items).To(ContainElements(
			And(HaveField("Resource", "members"), HaveField("Name", "2")),
			And(HaveField("Resource", "keys"), HaveField("Name", record.OperatorUser))))
	})

	t.Run("a restore sets the revision back", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(c.Restore(ctx, "old.db")).To(MatchError("member 0 has no snapshot old.db"))
		g.Expect(c.Snapshot("old.db")).To(Succeed())
		saved := c.mostCurrent().KV().Rev()
		g.Expect(c.Advance(ctx, 10)).To(Succeed())
		g.Expect(c.Restore(ctx, "old.db")).To(Succeed())
		g.Expect(c.mostCurrent().KV().Rev()).To(Equal(saved))
		g.Expect(c.Restores()).To(BeEquivalentTo(1))
	})

	t.Run("a data directory that lists other peers does not start", func(t *testing.T) {
		g, stray := NewWithT(t), c.Members[2]
		peer, err := net.Listen("tcp", "127.0.0.1:0")
		g.Expect(err).NotTo(HaveOccurred())
		defer peer.Close()
		g.Expect(stray.LoseData()).To(Succeed())
		g.Expect(snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
			SnapshotPath: filepath.Join(stray.Disk(), "old.db"), OutputDataDir: filepath.Join(stray.Disk(), "etcd"),
			Name: "c", PeerURLs: []string{stray.peerURL()}, InitialCluster: "c=" + stray.peerURL() + ",other=https://" + peer.Addr().String(),
		})).To(Succeed())
		g.Expect(stray.Start()).To(MatchError("an etcd member on a host that has none now is not modelled"))
		g.Expect(c.Restore(ctx, "old.db")).To(Succeed())
	})

	t.Run("a bad keypair does not start", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(m.ReplaceConfig(true)).To(Succeed())
		old := m.server.Load()
		m.Stop()
		old.GetLogger().Info("a stopped server's last words")
		g.Expect(log.String()).NotTo(ContainSubstring("last words"))
		g.Expect(m.Start()).To(MatchError("tls: private key does not match public key"))
		g.Expect(m.AwaitReady(ctx)).To(MatchError("etcd member 0 is stopped"))
		g.Expect(log.String()).To(ContainSubstring(`"msg":"failed to start etcd","error":"tls: private key does not match public key"`))
		awaitHealth(g, 1)
		g.Expect(c.Leader(ctx)).To(BeElementOf(1, 2))
	})
}

func TestWrites(t *testing.T) {
	txn := &pb.TxnRequest{
		Success: []*pb.RequestOp{
			{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: []byte("read")}}},
			{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte("then")}}},
		},
		Failure: []*pb.RequestOp{{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte("else")}}}},
	}
	for i, tt := range []struct{ got, want []record.Record }{
		{writes("Txn", txn, &pb.TxnResponse{Succeeded: true}), []record.Record{{Verb: "put", Resource: "key", Name: "then"}}},
		{writes("Txn", txn, &pb.TxnResponse{}), []record.Record{{Verb: "delete", Resource: "key", Name: "else"}}},
		{writes("Alarm", &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE}, nil), []record.Record{{Verb: "Alarm", Resource: "cluster"}}},
		{writes("MemberRemove", &pb.MemberRemoveRequest{}, nil), []record.Record{{Verb: "MemberRemove", Resource: "membership"}}},
		{writes("LeaseRevoke", &pb.LeaseRevokeRequest{}, nil), []record.Record{{Verb: "LeaseRevoke", Resource: "leases"}}},
		{writes("MemberList", &pb.MemberListRequest{}, nil), nil},
	} {
		if !reflect.DeepEqual(tt.got, tt.want) {
			t.Errorf("case %d: got %+v, want %+v", i, tt.got, tt.want)
		}
	}
}
