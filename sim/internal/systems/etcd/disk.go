package etcd

import (
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage"
	"go.etcd.io/etcd/server/v3/storage/backend"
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

// timedFile is the file of the write-ahead log, which etcd writes to when it would sync.
type timedFile struct {
	io.Writer
	log    storage.Storage
	synced func()
}

func (f timedFile) Write(data []byte) (int, error) {
	n, err := f.Writer.Write(data)
	f.synced()
	// The caller has the log's lock, and may be about to begin the next file.
	go timeLog(f.log, f.synced)
	return n, err
}

// timeLog has synced called at each sync of the log. It takes the lock under which etcd makes every use of the log.
func timeLog(log storage.Storage, synced func()) {
	holder := reflect.ValueOf(log).Elem()
	lock := field[sync.RWMutex](holder, "mux")
	lock.Lock()
	defer lock.Unlock()
	buffer := holder.FieldByName("w").Elem().FieldByName("encoder").Elem().FieldByName("bw").Elem()
	file := field[io.Writer](buffer, "w")
	if _, isTimed := (*file).(timedFile); !isTimed {
		*file = timedFile{*file, log, synced}
	}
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

	log := field[storage.Storage](reflect.ValueOf(server).Elem().FieldByName("r"), "storage")
	timeLog(*log, func() { m.sync(time.Now(), metrics.syncs) })
}

// field reaches a field that is not exported. It panics if an upgrade of etcd has changed it.
func field[T any](of reflect.Value, name string) *T {
	found := of.FieldByName(name)
	return reflect.NewAt(found.Type(), found.Addr().UnsafePointer()).Interface().(*T)
}
