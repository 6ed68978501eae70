package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// The files of a member's configuration directory.
const (
	CAFile       = "etcd-ca.crt"
	pairBase     = "etcd"
	SettingsFile = "etcd.env"
)

// The raft timers. Production has 100 ms and 1 s.
const (
	Heartbeat = 50 * time.Millisecond
	Election  = 500 * time.Millisecond
)

// Member is one etcd process, as its host sees it.
type Member struct {
	Name   string
	index  int
	config Config
	dir    string
	peers  string
	log    io.Writer
	server atomic.Pointer[embed.Etcd]

	mu         sync.Mutex // orders starts and stops
	stopping   chan struct{}
	generation int
}

// ConfigDir is a link to the present generation of the configuration.
func (m *Member) ConfigDir() string { return filepath.Join(m.dir, "current") }

// DataDir holds the member's log and database.
func (m *Member) DataDir() string { return filepath.Join(m.dir, "data") }

// Running reports whether the process is up, healthy or not.
func (m *Member) Running() bool { return m.server.Load() != nil }

func (m *Member) peerAddress() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(m.config.Ports[Size+m.index]))
}

// Hostname is in this member's certificate, and in no other's.
func (m *Member) Hostname() string { return fmt.Sprintf("master-%d.etcd.cfcr.internal", m.index) }

func (m *Member) subject() pki.Subject {
	return pki.Subject{Name: m.Name, Hosts: append([]string{"127.0.0.1", m.Hostname()}, m.config.Aliases...)}
}

func (m *Member) issue() pki.Pair { return m.config.CA.Issue(m.subject()) }

// Reissue replaces the serving pair in place, where etcd reads it at each handshake. The zero time is a year from now.
func (m *Member) Reissue(expires time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject := m.subject()
	subject.Expires = expires
	return m.config.CA.Issue(subject).Write(filepath.Join(m.ConfigDir(), pairBase))
}

// install keeps the peer pair outside the generations: a restarted follower must still reach a sick leader.
func (m *Member) install() error {
	return errors.Join(
		m.issue().Write(filepath.Join(m.dir, "peer")),
		os.WriteFile(filepath.Join(m.dir, CAFile), m.config.CA.Cert, 0o600),
		m.ReplaceConfig(false))
}

// ReplaceConfig does what a BOSH agent does: it writes a new generation, repoints
// the link and deletes the old one. A running member keeps the old path.
func (m *Member) ReplaceConfig(badKeypair bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := filepath.Join(m.dir, "generation-"+strconv.Itoa(m.generation))
	m.generation++
	dir := filepath.Join(m.dir, "generation-"+strconv.Itoa(m.generation))
	pair := m.issue()
	if badKeypair {
		pair.Key = m.issue().Key
	}
	return errors.Join(
		pair.Write(filepath.Join(dir, pairBase)),
		os.WriteFile(filepath.Join(dir, CAFile), m.config.CA.Cert, 0o600),
		os.WriteFile(filepath.Join(dir, SettingsFile), []byte("ETCD_NAME="+m.Name+"\nETCD_CLIENT_CERT_AUTH=true\n"), 0o600),
		os.RemoveAll(m.ConfigDir()), os.Symlink(dir, m.ConfigDir()), os.RemoveAll(old))
}

// Start starts the process if it is not running. It does not wait for a quorum.
func (m *Member) Start() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Running() {
		return nil
	}
	defer func() {
		if err != nil {
			fmt.Fprintf(m.log, "{\"level\":\"fatal\",\"msg\":\"failed to start etcd\",\"error\":%q}\n", err.Error())
		}
	}()
	m.stopping = make(chan struct{})
	config, err := m.embedConfig()
	if err != nil {
		return err
	}
	// etcd would fail on a bad client pair only after it has joined its peers.
	if _, err := tls.LoadX509KeyPair(config.ClientTLSInfo.CertFile, config.ClientTLSInfo.KeyFile); err != nil {
		return err
	}
	metrics := instrument(config)
	e, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	metrics.follow(e.Server)
	m.server.Store(e)
	m.note("start")
	go func() {
		// A member that is removed from the cluster stops by itself.
		<-e.Server.StopNotify()
		m.stop(e)
	}()
	return nil
}

// AwaitReady waits until the member has joined a quorum.
func (m *Member) AwaitReady(ctx context.Context) error {
	e := m.server.Load()
	if e == nil {
		return fmt.Errorf("etcd member %d is stopped", m.index)
	}
	select {
	case <-e.Server.ReadyNotify():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("etcd member %d has no quorum: %w", m.index, ctx.Err())
	}
}

// Stop ends the process, handing over leadership first.
func (m *Member) Stop() { m.stop(m.server.Load()) }

func (m *Member) stop(e *embed.Etcd) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e == nil || !m.server.CompareAndSwap(e, nil) {
		return
	}
	m.note("stop")
	close(m.stopping)
	// Close would wait for ever for listeners that wait for a quorum.
	select {
	case <-e.Server.ReadyNotify():
	default:
		e.Server.HardStop()
	}
	e.Close()
}

func (m *Member) note(verb string) {
	m.config.Record(record.Record{
		System: record.Etcd, Consequence: true, Verb: verb, Resource: "member",
		Name: strconv.Itoa(m.index), Summary: fmt.Sprintf("%s member %d", verb, m.index),
	})
}

func (m *Member) embedConfig() (*embed.Config, error) {
	// Like a bind mount, the resolved path outlives the link.
	dir, err := filepath.EvalSymlinks(m.ConfigDir())
	if err != nil {
		return nil, err
	}
	settings, err := os.ReadFile(filepath.Join(dir, SettingsFile))
	if err != nil {
		return nil, err
	}
	c := embed.NewConfig()
	c.Name, c.Dir, c.InitialCluster = m.Name, m.DataDir(), m.peers
	c.ListenClientUrls = []url.URL{{Scheme: "https", Host: "127.0.0.1:" + strconv.Itoa(m.config.Ports[m.index])}}
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.ListenPeerUrls = []url.URL{{Scheme: "https", Host: m.peerAddress()}}
	c.AdvertisePeerUrls = c.ListenPeerUrls
	c.ClientTLSInfo = transport.TLSInfo{CertFile: filepath.Join(dir, pairBase+".crt"), KeyFile: filepath.Join(dir, pairBase+".key")}
	if strings.Contains(string(settings), "ETCD_CLIENT_CERT_AUTH=true") {
		c.ClientTLSInfo.ClientCertAuth, c.ClientTLSInfo.TrustedCAFile = true, filepath.Join(dir, CAFile)
	}
	c.PeerTLSInfo = transport.TLSInfo{
		CertFile: filepath.Join(m.dir, "peer.crt"), KeyFile: filepath.Join(m.dir, "peer.key"),
		TrustedCAFile: filepath.Join(m.dir, CAFile), ClientCertAuth: true,
	}
	c.TickMs, c.ElectionMs = uint(Heartbeat.Milliseconds()), uint(Election.Milliseconds())
	c.UnsafeNoFsync, c.EnableGRPCGateway, c.QuotaBackendBytes = true, false, m.config.Quota
	c.GRPCAdditionalServerOptions = m.interceptors(m.stopping)
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(m.log), zap.InfoLevel)))
	return c, nil
}
