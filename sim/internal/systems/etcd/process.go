package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Start starts the process if it is not running. It does not wait for a quorum.
func (m *Member) Start() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Running() {
		return nil
	}
	e, err := m.launch()
	if err != nil {
		fmt.Fprintf(m.log, "{\"level\":\"fatal\",\"msg\":\"failed to start etcd\",\"error\":%q}\n", err.Error())
		return errors.New(m.log.shown(err.Error()))
	}
	m.hasStarted = true
	m.server.Store(e)
	m.note("start")
	go func() {
		// A member that is removed from the cluster stops by itself.
		<-e.Server.StopNotify()
		m.stop(e)
	}()
	return nil
}

func (m *Member) launch() (*embed.Etcd, error) {
	m.stopping = make(chan struct{})
	m.logLevel = zap.NewAtomicLevelAt(zap.InfoLevel)
	config, err := m.embedConfig()
	if err != nil {
		return nil, err
	}
	// etcd would fail on a bad client pair only after it has joined its peers.
	if _, err := tls.LoadX509KeyPair(config.ClientTLSInfo.CertFile, config.ClientTLSInfo.KeyFile); err != nil {
		return nil, err
	}
	metrics := instrument(config)
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(m.logger(m.logLevel).WithOptions(zap.Hooks(metrics.countWarning)))
	// A fatal error ends the goroutine that meets it, so that must not be the caller's.
	var e *embed.Etcd
	err = errors.New("etcd ended with a fatal error")
	done := make(chan struct{})
	go func() {
		defer close(done)
		e, err = embed.StartEtcd(config)
	}()
	<-done
	if err != nil {
		return nil, err
	}
	metrics.follow(e.Server)
	m.metrics.Store(metrics)
	if m.config.Metrics || m.cluster.timed.Load() {
		m.timeDisk(e.Server, metrics)
	}
	return e, nil
}

func (m *Member) logger(level zapcore.LevelEnabler) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(m.log), level)
	return zap.New(core, zap.WithFatalHook(crashHook{m}), zap.WithPanicHook(crashHook{m}))
}

// crashHook stops one member where etcd would end its process, which here is the whole platform's.
type crashHook struct{ member *Member }

func (h crashHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	recordFatal(h.member.config.Record, fatalError(entry.Message, fields))
	e := h.member.server.Load()
	go h.member.stop(e)
	runtime.Goexit()
}

// fatalError adds the cause to etcd's message, which by itself says only what failed.
func fatalError(message string, fields []zapcore.Field) error {
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			return fmt.Errorf("%s: %w", message, cause)
		}
	}
	return errors.New(message)
}

func recordFatal(rec record.Func, fatal error) {
	// What the member held, such as a lock or a port, may never be given back.
	sentence := fmt.Sprintf("starting an etcd member again after its fatal error (%v) is not modelled", fatal)
	if errors.Is(fatal, syscall.ENOSPC) {
		rec.DiedOfFullDisk(sentence)
	} else {
		rec.NotModelled(sentence)
	}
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

// AwaitQuorum gives a member that has started a moment to join. With no quorum it stays up and waits, which is no failure to start.
func (m *Member) AwaitQuorum(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 4*Election)
	defer cancel()
	_ = m.AwaitReady(ctx)
}

// Stop ends the process, handing over leadership first.
func (m *Member) Stop() { m.stop(m.server.Load()) }

// closeLimit is how long a member may take to stop. Only one that has crashed takes that long.
const closeLimit = 30 * time.Second

func (m *Member) stop(e *embed.Etcd) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e == nil || !m.server.CompareAndSwap(e, nil) {
		return
	}
	m.note("stop")
	close(m.stopping)
	released := make(chan struct{})
	go func() {
		defer close(released)
		shutDown(e)
	}()
	select {
	case <-released:
	case <-time.After(closeLimit):
	}
	// What is left of this server must not write into the log of the next.
	m.logLevel.SetLevel(zap.FatalLevel)
}

// shutDown returns once the member's data and ports are free. Close itself then waits another second for its peers to hang up.
func shutDown(e *embed.Etcd) {
	// Close would wait for ever for listeners that wait for a quorum.
	select {
	case <-e.Server.ReadyNotify():
	default:
		e.Server.HardStop()
	}
	select {
	case <-e.Server.StopNotify():
		e.Close()
		return
	default:
	}
	// Close ends the clients' connections and listeners before it stops the server.
	go e.Close()
	<-e.Server.StopNotify()
	for _, peers := range e.Peers {
		_ = peers.Close() // Close may have got there first.
	}
}

// LoseData stops the member and empties its data directory.
func (m *Member) LoseData() error {
	m.cluster.gate.Lock()
	defer m.cluster.gate.Unlock()
	return m.wipe()
}

func (m *Member) wipe() error {
	m.Stop()
	return os.RemoveAll(m.stockDataDir())
}

func (m *Member) note(verb string) {
	m.config.Record(record.Record{
		System: record.Etcd, Consequence: true, Verb: verb, Resource: "member",
		Name: strconv.Itoa(m.index), Summary: fmt.Sprintf("%s member %d", verb, m.index),
	})
}
