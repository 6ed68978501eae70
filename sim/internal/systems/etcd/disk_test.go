package etcd

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"go.etcd.io/etcd/server/v3/storage"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
)

func TestTheLogIsTimedWhereItSyncsAndInEachOfItsFiles(t *testing.T) {
	g, dir := NewWithT(t), filepath.Join(t.TempDir(), "wal")
	w, err := wal.Create(zap.NewNop(), dir, nil)
	g.Expect(err).NotTo(HaveOccurred())
	w.SetUnsafeNoFsync()
	log := storage.NewStorage(zap.NewNop(), w, nil)
	defer log.Close()
	var syncs int
	var index uint64
	timeLog(log, func() { syncs++ })
	syncsFor := func(size int64) int {
		syncs, index = 0, index+1
		g.Expect(log.Save(&raftpb.HardState{}, []*raftpb.Entry{{Index: new(index), Data: make([]byte, size)}})).To(Succeed())
		return syncs
	}
	g.Expect(syncsFor(1)).To(Equal(1))
	g.Expect(log.Save(&raftpb.HardState{Commit: new(index)}, nil)).To(Succeed())
	g.Expect(syncs).To(Equal(1), "a new commit index alone needs no sync")

	syncsFor(wal.SegmentSizeBytes + 1<<20)
	g.Expect(filepath.Glob(filepath.Join(dir, "*.wal"))).To(HaveLen(2))
	g.Eventually(syncsFor).WithContext(t.Context()).WithArguments(int64(1)).Should(Equal(1))
}
