package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Advance raises the revision by at least this much. It rewrites one key, and then deletes it.
func (c *Cluster) Advance(ctx context.Context, revisions int) error {
	// Raft commits the writes that are waiting in one batch.
	const atOnce = 256
	server := c.mostCurrent()
	if server == nil {
		return errors.New("no member is running")
	}
	key := []byte("/heartbeat")
	var writers errgroup.Group
	writers.SetLimit(atOnce)
	for range revisions {
		writers.Go(func() error {
			_, err := server.Put(ctx, &pb.PutRequest{Key: key})
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	if _, err := server.DeleteRange(ctx, &pb.DeleteRangeRequest{Key: key}); err != nil {
		return fmt.Errorf("delete %s: %w", key, err)
	}
	return nil
}

// Snapshot writes what etcdctl snapshot save would, to a file of this name among each host's backups.
func (c *Cluster) Snapshot(name string) error {
	server := c.mostCurrent()
	if server == nil {
		return errors.New("no member is running")
	}
	var data bytes.Buffer
	database := server.Backend().Snapshot()
	_, err := database.WriteTo(&data)
	if err := errors.Join(err, database.Close()); err != nil {
		return fmt.Errorf("read the database: %w", err)
	}
	// A snapshot ends with its checksum.
	sum := sha256.Sum256(data.Bytes())
	data.Write(sum[:])
	for _, m := range c.Members {
		if err := m.keepSnapshot(name, data.Bytes()); err != nil {
			return fmt.Errorf("copy the snapshot to member %d: %w", m.index, err)
		}
	}
	return nil
}

// backups is the host's folder for snapshots, with the files that it is in.
func (m *Member) backups() (shell.FS, string) {
	if m.isPod() {
		return m.Files, "/var/backups/"
	}
	return shell.Disk(m.Disk()), "/"
}

func (m *Member) keepSnapshot(name string, data []byte) error {
	files, folder := m.backups()
	return errors.Join(shell.WriteFile(files, folder+name, data), files.Chmod(folder+name, 0o600))
}

// Restore stops every member, replaces its data with a snapshot on its host, and starts them all. The revision goes back.
func (c *Cluster) Restore(ctx context.Context, name string) error {
	c.gate.Lock()
	defer c.gate.Unlock()
	const staged = "/snapshot.db"
	for _, m := range c.Members {
		files, folder := m.backups()
		if err := shell.Copy(files, folder+name, shell.Disk(m.dir), staged); err != nil {
			return fmt.Errorf("member %d has no snapshot %s", m.index, name)
		}
	}
	c.restores.Add(1)
	for _, m := range c.Members {
		if err := m.restore(m.dir + staged); err != nil {
			return fmt.Errorf("restore member %d: %w", m.index, err)
		}
	}
	return c.Start(ctx)
}

func (m *Member) restore(file string) error {
	// This is etcdutl's default.
	const token = "etcd-cluster"
	if err := m.wipe(); err != nil {
		return err
	}
	return snapshot.NewV3(m.logger(zap.InfoLevel)).Restore(snapshot.RestoreConfig{
		SnapshotPath: file, Name: m.Name, OutputDataDir: m.stockDataDir(), PeerURLs: []string{m.peerURL()},
		InitialCluster: m.cluster.realAddresses(initialCluster(m.cluster.Members)), InitialClusterToken: token,
	})
}

// Restores counts the snapshots that have been restored on the members' hosts.
func (c *Cluster) Restores() int64 { return c.restores.Load() }
