package etcd

import (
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

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
)

// The files of a member's configuration directory.
const (
	CAFile       = "etcd-ca.crt"
	pairBase     = "etcd"
	SettingsFile = "etcd.env"
)

// The raft timers. Production has the same heartbeat, and waits 1 s before an election.
const (
	heartbeat = 100 * time.Millisecond
	Election  = 500 * time.Millisecond
)

// Member is one etcd process, as its host sees it.
type Member struct {
	Name   string
	index  int
	config Config
	dir    string
	// cluster has the member's peers.
	cluster *Cluster
	log     io.Writer
	server  atomic.Pointer[embed.Etcd]

	mu         sync.Mutex // orders starts and stops
	stopping   chan struct{}
	logLevel   zap.AtomicLevel
	generation int
	hasStarted bool
	// deployed is the serving pair that the host was last given.
	deployed pki.Pair
}

// ConfigDir is a link to the present generation of the configuration.
func (m *Member) ConfigDir() string { return filepath.Join(m.dir, "current") }

// Disk is the real folder behind the host's persistent disk. The member's data directory is on it.
func (m *Member) Disk() string { return filepath.Join(m.dir, "disk") }

// IP is the address of the member's host in the simulated site.
func (m *Member) IP() string { return fmt.Sprintf("10.0.1.%d", 20+m.index) }

// ClientAddress is the real loopback address that serves clients.
func (m *Member) ClientAddress() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(m.config.Ports[m.index]))
}

func (m *Member) peerURL() string { return "https://" + m.peerAddress() }

// Running reports whether the process is up, healthy or not.
func (m *Member) Running() bool { return m.server.Load() != nil }

func (m *Member) peerAddress() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(m.config.Ports[Size+m.index]))
}

// Hostname is in this member's certificate, and in no other's.
func (m *Member) Hostname() string { return fmt.Sprintf("master-%d.etcd.cfcr.internal", m.index) }

func (m *Member) subject() pki.Subject {
	return pki.Subject{Name: m.Name, Hosts: append([]string{"127.0.0.1", "localhost", m.IP(), m.Hostname()}, m.config.Aliases...)}
}

func (m *Member) issue() pki.Pair { return m.config.CA.Issue(m.subject()) }

// Reissue replaces the serving pair in place, where etcd reads it at each handshake. The zero time is a year from now.
func (m *Member) Reissue(expires time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject := m.subject()
	subject.Expires = expires
	m.deployed = m.config.CA.Issue(subject)
	return m.deployed.Write(filepath.Join(m.ConfigDir(), pairBase))
}

// install keeps the peer pair outside the generations: a restarted follower must still reach a sick leader.
func (m *Member) install() error {
	return errors.Join(
		os.MkdirAll(m.Disk(), 0o700),
		m.issue().Write(filepath.Join(m.dir, "peer")),
		os.WriteFile(filepath.Join(m.dir, CAFile), m.config.CA.Cert, 0o600),
		m.ReplaceConfig(false))
}

// Reinstall writes the configuration again as it was last deployed, as on a new host.
func (m *Member) Reinstall() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writeGeneration()
}

// ReplaceConfig does what a BOSH agent does: it writes a new generation, repoints
// the link and deletes the old one. A running member keeps the old path.
func (m *Member) ReplaceConfig(badKeypair bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.deployed = m.issue()
	if badKeypair {
		m.deployed.Key = m.issue().Key
	}
	return m.writeGeneration()
}

func (m *Member) writeGeneration() error {
	old := filepath.Join(m.dir, "generation-"+strconv.Itoa(m.generation))
	m.generation++
	dir := filepath.Join(m.dir, "generation-"+strconv.Itoa(m.generation))
	return errors.Join(
		m.deployed.Write(filepath.Join(dir, pairBase)),
		os.WriteFile(filepath.Join(dir, CAFile), m.config.CA.Cert, 0o600),
		os.WriteFile(filepath.Join(dir, SettingsFile), []byte(m.defaultSettings()), 0o600),
		os.RemoveAll(m.ConfigDir()), os.Symlink(dir, m.ConfigDir()), os.RemoveAll(old))
}
