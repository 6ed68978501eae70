// Package etcd runs real etcd members in process, behind mutual TLS.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Size is the most members that a cluster has.
const Size = 3

// Config describes a cluster.
type Config struct {
	Dir string
	CA  *pki.CA
	// Hosts has one host for each member.
	Hosts []Host
	// Ports are free loopback ports: the members' client ports, then their peer ports.
	Ports [2 * Size]int
	// Aliases are further names that clients reach the members by.
	Aliases []string
	// Quota is in bytes, and 0 for etcd's default.
	Quota int64
	// Metrics has the members time their disks.
	Metrics bool
	Log     func(member int) io.Writer
	Record  record.Func
}

// Host is the machine of one member, in the simulated site.
type Host struct {
	// Name is the member's. Hostname is in its certificate, and in no other's.
	Name, Hostname, IP string
	// Files are those of a kubeadm node, on which the member is a static pod. Without them it is a BOSH job.
	Files *shell.Memory
}

// Cluster is the members.
type Cluster struct {
	Members  []*Member
	restores atomic.Int64
	// formed is when the members had first found each other.
	formed atomic.Pointer[time.Time]
	// timed is true once any disk has been slow.
	timed atomic.Bool
	// gate keeps a kubelet from starting a member while another starts, or while a fault works on the data.
	gate sync.Mutex
}

// New lays out the members' files. It starts nothing.
func New(config Config) (*Cluster, error) {
	// The default preallocates 128 MB for each member.
	wal.SegmentSizeBytes = 4 << 20
	// Declaring etcd's flags sets some of its globals, so that must not wait until a member runs.
	knownFlags()
	c := &Cluster{}
	for i, host := range config.Hosts {
		c.Members = append(c.Members, &Member{
			Host: host, index: i, config: config, cluster: c, log: newOutput(config.Log(i)), dir: filepath.Join(config.Dir, strconv.Itoa(i)),
		})
	}
	for _, m := range c.Members {
		install := m.installJob
		if m.isPod() {
			install = m.installPod
		}
		if err := errors.Join(os.MkdirAll(m.Disk(), 0o755), install()); err != nil {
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
	for {
		err := first.Server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id})
		// A member that is alone has had no time to apply its own membership, and ignores the message until it has.
		if err != nil || len(c.Members) > 1 || !poll.Pause(ctx, time.Millisecond) || first.Server.Lead() != 0 {
			return err
		}
	}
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
	if len(c.Members) == 1 {
		return errors.New("etcd has one member: the scenario needs controlPlanes: 3")
	}
	i, err := c.Leader(ctx)
	if err != nil {
		return err
	}
	from, to := c.Members[i].server.Load(), c.Members[(i+1)%len(c.Members)].server.Load()
	if from == nil || to == nil {
		return fmt.Errorf("member %d or its successor is stopped", i)
	}
	return from.Server.MoveLeader(ctx, uint64(from.Server.MemberID()), uint64(to.Server.MemberID()))
}
