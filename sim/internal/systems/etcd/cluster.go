// Package etcd runs three real etcd members in process, behind mutual TLS.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Size is the number of members.
const Size = 3

// Config describes a cluster.
type Config struct {
	Dir string
	CA  *pki.CA
	// Names are the members' names.
	Names [Size]string
	// Ports are free loopback ports: the members' client ports, then their peer ports.
	Ports [2 * Size]int
	// Aliases are further names that clients reach the members by.
	Aliases []string
	// Quota is in bytes, and 0 for etcd's default.
	Quota  int64
	Log    func(member int) io.Writer
	Record record.Func
}

// Cluster is the three members.
type Cluster struct {
	Members  [Size]*Member
	restores atomic.Int64
	// formed is when the members had first found each other.
	formed atomic.Pointer[time.Time]
}

// New lays out the members' files. It starts nothing.
func New(config Config) (*Cluster, error) {
	// The default preallocates 128 MB for each member.
	wal.SegmentSizeBytes = 4 << 20
	c := &Cluster{}
	for i := range c.Members {
		c.Members[i] = &Member{
			Name: config.Names[i], index: i, config: config, cluster: c, log: config.Log(i),
			dir: filepath.Join(config.Dir, strconv.Itoa(i)),
		}
	}
	for _, m := range c.Members {
		if err := m.install(); err != nil {
			return nil, fmt.Errorf("write the files of member %d: %w", m.index, err)
		}
	}
	return c, nil
}

// Start starts every member and waits until all have joined.
func (c *Cluster) Start(ctx context.Context) error {
	// Started together, each would wait a second for peers that listen but do not yet answer.
	for _, m := range c.Members {
		if err := m.Start(); err != nil {
			return err
		}
	}
	if err := c.callElection(ctx); err != nil {
		return fmt.Errorf("call the first election: %w", err)
	}
	for _, m := range c.Members {
		if err := m.AwaitReady(ctx); err != nil {
			return err
		}
	}
	c.formed.Store(new(time.Now()))
	return nil
}

// awaitMaturity holds a change of membership back while etcd would refuse it only because the platform has just booted.
func (c *Cluster) awaitMaturity(ctx context.Context) {
	// Two followers may connect a moment after the cluster is ready.
	const margin = 500 * time.Millisecond
	if formed := c.formed.Load(); formed != nil {
		poll.Pause(ctx, time.Until(formed.Add(etcdserver.HealthInterval+margin)))
	}
}

// callElection spares a new cluster the election timeout, with the message by which a leader hands over to a follower.
func (c *Cluster) callElection(ctx context.Context) error {
	first := c.Members[0].server.Load()
	if first == nil {
		return errors.New("member 0 has stopped")
	}
	id := uint64(first.Server.MemberID())
	return first.Server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id})
}

// Endpoints are the members' client URLs at a host.
func (c *Cluster) Endpoints(host string) []string {
	var urls []string
	for _, m := range c.Members {
		urls = append(urls, "https://"+net.JoinHostPort(host, strconv.Itoa(m.config.Ports[m.index])))
	}
	return urls
}

// Leader is the index of the member that leads.
func (c *Cluster) Leader(ctx context.Context) (leader int, err error) {
	err = poll.Until(ctx, func(context.Context) error {
		for i, m := range c.Members {
			e := m.server.Load()
			if e != nil && e.Server.Leader() == e.Server.MemberID() {
				leader = i
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader, err
}

// MoveLeader hands leadership to the next member.
func (c *Cluster) MoveLeader(ctx context.Context) error {
	i, err := c.Leader(ctx)
	if err != nil {
		return err
	}
	from, to := c.Members[i].server.Load(), c.Members[(i+1)%Size].server.Load()
	if from == nil || to == nil {
		return fmt.Errorf("member %d or its successor is stopped", i)
	}
	return from.Server.MoveLeader(ctx, uint64(from.Server.MemberID()), uint64(to.Server.MemberID()))
}
