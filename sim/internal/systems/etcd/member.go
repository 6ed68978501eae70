package etcd

import (
	"net"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
)

// The raft timers. Production has the same heartbeat, and waits 1 s before an election.
const (
	heartbeat = 100 * time.Millisecond
	Election  = 500 * time.Millisecond
)

// Member is one etcd process, as its host sees it.
type Member struct {
	Host
	index  int
	config Config
	dir    string
	// cluster has the member's peers.
	cluster *Cluster
	log     *output
	server  atomic.Pointer[embed.Etcd]
	// metrics are those of the latest start.
	metrics atomic.Pointer[memberMetrics]
	// syncTime is how long the disk takes to sync, as a time.Duration.
	syncTime atomic.Int64
	pod      pod

	mu         sync.Mutex // orders starts and stops
	stopping   chan struct{}
	logLevel   zap.AtomicLevel
	generation int
	hasStarted bool
	// deployed is the serving pair that the host was last given.
	deployed pki.Pair
}

func (m *Member) isPod() bool { return m.Files != nil }

// onHost is the real path that stands for one of the host.
func (m *Member) onHost(name string) string { return filepath.Join(m.dir, "host", name) }

// diskPath is the host's folder that has the stock data directory. On a node, only the names in it that begin with etcd are real.
func (m *Member) diskPath() string {
	if m.isPod() {
		return "/var/lib"
	}
	return "/var/vcap/store"
}

// Disk is the real folder that holds the member's data directory.
func (m *Member) Disk() string { return m.onHost(m.diskPath()) }

// stockDataDir is the real data directory, unless the member's settings name another.
func (m *Member) stockDataDir() string { return filepath.Join(m.Disk(), "etcd") }

// ClientAddress is the real loopback address that serves clients.
func (m *Member) ClientAddress() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(m.config.Ports[m.index]))
}

func (m *Member) peerAddress() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(m.config.Ports[Size+m.index]))
}

func (m *Member) peerURL() string { return "https://" + m.peerAddress() }

// siteAddress is one of the member's ports as its distribution advertises it.
func (m *Member) siteAddress(port int) string {
	if m.isPod() {
		return net.JoinHostPort(m.IP, strconv.Itoa(port))
	}
	return net.JoinHostPort(m.Hostname, strconv.Itoa(port))
}

// Running reports whether the process is up, healthy or not.
func (m *Member) Running() bool { return m.server.Load() != nil }

// Subject is that of the member's serving certificate, and of its certificate as a peer.
func (m *Member) Subject() pki.Subject {
	return pki.Subject{Name: m.Name, Hosts: append([]string{m.Hostname, "localhost", m.IP, "127.0.0.1"}, m.config.Aliases...)}
}

func (m *Member) issue() pki.Pair { return m.config.CA.Issue(m.Subject()) }

// Reissue replaces the serving pair in place, where etcd reads it at each handshake. The zero time is a year from now.
func (m *Member) Reissue(expires time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject := m.Subject()
	subject.Expires = expires
	m.deployed = m.config.CA.Issue(subject)
	if m.isPod() {
		return m.writeServingPair()
	}
	return m.deployed.Write(filepath.Join(m.ConfigDir(), pairBase))
}

// ReplaceConfig puts a new folder, with a new pair, in the place of the one that holds the member's certificate.
// A running member keeps the old folder, which is gone.
func (m *Member) ReplaceConfig(badKeypair bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.deployed = m.issue()
	if badKeypair {
		m.deployed.Key = m.issue().Key
	}
	if m.isPod() {
		return m.replaceMountedFolder()
	}
	return m.writeGeneration()
}
