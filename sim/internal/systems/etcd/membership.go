package etcd

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// The ports that a member has on its host in the simulated site.
const (
	ClientPort = 2379
	peerPort   = 2380
)

// realAddresses replaces the members' addresses in the simulated site with the loopback addresses that serve them.
func (c *Cluster) realAddresses(text string) string {
	var pairs []string
	for _, m := range c.Members {
		for _, host := range []string{m.Hostname, m.IP} {
			pairs = append(pairs, fmt.Sprintf("%s:%d", host, ClientPort), m.ClientAddress())
			pairs = append(pairs, fmt.Sprintf("%s:%d", host, peerPort), m.peerAddress())
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// siteAddresses pairs each real address with the one that the member's distribution advertises.
func (c *Cluster) siteAddresses() (pairs []string) {
	for _, m := range c.Members {
		pairs = append(pairs, m.ClientAddress(), m.siteAddress(ClientPort), m.peerAddress(), m.siteAddress(peerPort))
	}
	return pairs
}

func (c *Cluster) isOwnAddress(address string) bool {
	return slices.ContainsFunc(c.Members, func(m *Member) bool { return address == m.ClientAddress() || address == m.peerAddress() })
}

// localize makes peer URLs real. It refuses one that is no member's, since etcd would dial it on the real machine.
func (c *Cluster) localize(peerURLs []string) error {
	for i := range peerURLs {
		peerURLs[i] = c.realAddresses(peerURLs[i])
		parsed, err := url.Parse(peerURLs[i])
		if err != nil {
			return err
		}
		if !c.isOwnAddress(parsed.Host) {
			return c.refuse("an etcd member on a host that has none now is not modelled")
		}
	}
	return nil
}

// checkPeers is localize for a list of NAME=URL.
func (c *Cluster) checkPeers(initialCluster string) error {
	if initialCluster == "" {
		return nil
	}
	peers, err := types.NewURLsMap(initialCluster)
	if err != nil {
		return fmt.Errorf("read the initial cluster: %w", err)
	}
	return c.localize(peers.URLs())
}

// checkStoredPeers is localize for the members that a data directory lists. It may have been restored or copied from anywhere.
func (c *Cluster) checkStoredPeers(dataDir string) error {
	// A member that has crashed may still hold the database's lock.
	database, err := bbolt.Open(datadir.ToBackendFileName(dataDir), 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return nil // etcd makes a missing database, and has its own words for a broken one.
	}
	defer database.Close()
	return database.View(func(tx *bbolt.Tx) error {
		members := tx.Bucket(schema.Members.Name())
		if members == nil {
			return nil
		}
		return members.ForEach(func(_, stored []byte) error {
			var member membership.Member
			if err := json.Unmarshal(stored, &member); err != nil {
				return fmt.Errorf("read the members in the database: %w", err)
			}
			// localize changes what it is given, but etcd would dial the stored address.
			if c.realAddresses(string(stored)) != string(stored) {
				return c.refuse("a data directory that was restored anywhere but on a host of the control plane is not modelled")
			}
			return c.localize(member.PeerURLs)
		})
	})
}

func (c *Cluster) refuse(sentence string) error {
	c.Members[0].config.Record.NotModelled(sentence)
	return errors.New(sentence)
}

// memberName is the index of the member with these peer URLs, as records and the inventory have it, or else the URLs.
func (c *Cluster) memberName(peerURLs []string) string {
	for i, m := range c.Members {
		if slices.Contains(peerURLs, m.peerURL()) {
			return strconv.Itoa(i)
		}
	}
	return strings.Join(peerURLs, ",")
}

func (m *Member) nameOfID(id uint64) string {
	if e := m.server.Load(); e != nil {
		if listed := e.Server.Cluster().Member(types.ID(id)); listed != nil {
			return m.cluster.memberName(listed.PeerURLs)
		}
	}
	return types.ID(id).String()
}

// mostCurrent is the running member that has applied most, or nil.
func (c *Cluster) mostCurrent() *etcdserver.EtcdServer {
	var best *etcdserver.EtcdServer
	for _, m := range c.Members {
		e := m.server.Load()
		if e != nil && (best == nil || e.Server.AppliedIndex() > best.AppliedIndex()) {
			best = e.Server
		}
	}
	return best
}

// chooseJoining does what a start script does for a member with no data: it asks the peers whether the member is expected.
// Settings that state the cluster's state are left as they are, and so are those of a pod, which has no such script.
func (m *Member) chooseJoining(c *embed.Config, stated bool) error {
	peer := m.cluster.mostCurrent()
	if peer == nil || !m.hasStarted || wal.Exist(filepath.Join(c.Dir, "member", "wal")) {
		return nil
	}
	listed := peer.Cluster().Members()
	own := slices.IndexFunc(listed, func(member *membership.Member) bool { return slices.Contains(member.PeerURLs, m.peerURL()) })
	remembered := own >= 0 && listed[own].IsStarted()
	listsAll := strings.Count(c.InitialCluster, "=") == len(listed)
	if remembered && listsAll && c.ClusterState == embed.ClusterStateFlagExisting {
		// The member would start, and raft would then panic with these words: https://github.com/etcd-io/raft/blob/main/log.go
		return fmt.Errorf("tocommit(%d) is out of range [lastIndex(0)]. Was the raft log corrupted, truncated, or lost?",
			peer.CommittedIndex())
	}
	if remembered || stated {
		return nil
	}
	peers := []string{c.Name + "=" + m.peerURL()}
	for i, member := range listed {
		if i != own {
			peers = append(peers, member.ID.String()+"="+member.PeerURLs[0])
		}
	}
	c.ClusterState, c.InitialCluster = embed.ClusterStateFlagExisting, strings.Join(peers, ",")
	return nil
}
