package etcd

import (
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// The members never sync their files, which no run outlives. This file has them wait where they would sync.

// SlowDisk makes each sync of the member's disk take this long, also after a restart. Zero is a healthy disk.
// The other members time their disks from now on, so that there is something to compare with.
func (m *Member) SlowDisk(syncTime time.Duration) {
	m.cluster.timed.Store(true)
	for _, each := range m.cluster.Members {
		each.mu.Lock()
		if e := each.server.Load(); e != nil {
			each.timeDisk(e.Server, each.metrics.Load())
		}
		each.mu.Unlock()
	}
	m.syncTime.Store(int64(syncTime))
}

func (m *Member) sync(began time.Time, took prometheus.Histogram) {
	time.Sleep(time.Duration(m.syncTime.Load()))
	took.Observe(time.Since(began).Seconds())
}

// timedLog is the write-ahead log. Only raft's own goroutine saves to it.
type timedLog struct {
	storage.Storage
	member *Member
	took   prometheus.Histogram
	saved  *raftpb.HardState
}

func (l *timedLog) Save(state *raftpb.HardState, entries []*raftpb.Entry) error {
	mustSync := len(entries) > 0
	if !raft.IsEmptyHardState(state) {
		mustSync, l.saved = raft.MustSync(state, l.saved, len(entries)), state
	}
	err := l.Storage.Save(state, entries)
	if mustSync {
		l.member.sync(time.Now(), l.took)
	}
	return err
}

// timedCommits is called with the database's lock, before each commit.
type timedCommits struct {
	backend.Hooks
	member *Member
	took   prometheus.Histogram
}

func (c timedCommits) OnPreCommitUnsafe(tx backend.UnsafeReadWriter) {
	began := time.Now()
	c.Hooks.OnPreCommitUnsafe(tx)
	c.member.sync(began, c.took)
}

// timeDisk puts both in the way of a running server, which offers no hook for that.
func (m *Member) timeDisk(server *etcdserver.EtcdServer, metrics *memberMetrics) {
	if metrics.timed.Swap(true) {
		return
	}
	database := server.Backend()
	hooks := field[backend.Hooks](reflect.ValueOf(database).Elem(), "hooks")
	database.BatchTx().Lock()
	*hooks = timedCommits{*hooks, m, metrics.commits}
	database.BatchTx().Unlock()

	// A reader is turned away once raft's goroutine waits for its next tick, and that goroutine then cannot be saving.
	node := reflect.ValueOf(server).Elem().FieldByName("r")
	tick, log := *field[*sync.RWMutex](node, "tickMu"), field[storage.Storage](node, "storage")
	tick.RLock()
	defer tick.RUnlock()
	for tick.TryRLock() {
		tick.RUnlock()
		select {
		case <-server.StopNotify():
			return
		case <-time.After(time.Millisecond):
		}
	}
	// A member that has just started also ticks from another goroutine, which may be the one that waits. raft's own follows within a tick.
	time.Sleep(2 * time.Duration(server.Cfg.TickMs) * time.Millisecond)
	replace(log, &timedLog{Storage: *log, member: m, took: metrics.syncs, saved: &raftpb.HardState{}})
}

// replace is hidden from the race detector, which cannot see that the other goroutine is waiting.
//
//go:norace
//go:noinline
func replace(log *storage.Storage, with storage.Storage) { *log = with }

// field reaches a field that is not exported. It panics if an upgrade of etcd has changed it.
func field[T any](of reflect.Value, name string) *T {
	found := of.FieldByName(name)
	return reflect.NewAt(found.Type(), found.Addr().UnsafePointer()).Interface().(*T)
}
