package hosts

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gliderlabs/ssh"
	gossh "golang.org/x/crypto/ssh"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// LimitSubsystem is how a tool on the remediation's machine reports what it does not model. Its input is the limit's verb,
// a space and the sentence.
const LimitSubsystem = "not-modelled@relapse.invalid"

const sshPort = 22

// Serve starts the host's SSH server on loopback, and says how the operator reaches it.
func (h *Host) Serve(operator gossh.PublicKey, keyFile string) (format.Host, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return format.Host{}, fmt.Errorf("make the host key of %s: %w", h.Name, err)
	}
	hostKey, err := gossh.NewSignerFromKey(private)
	if err != nil {
		return format.Host{}, fmt.Errorf("load the host key of %s: %w", h.Name, err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return format.Host{}, fmt.Errorf("listen for SSH on %s: %w", h.Name, err)
	}
	h.Serves(sshPort, l.Addr().String())
	server := &ssh.Server{
		HostSigners:       []ssh.Signer{hostKey},
		PublicKeyHandler:  func(_ ssh.Context, key ssh.PublicKey) bool { return !h.PasswordOnly && ssh.KeysEqual(key, operator) },
		PasswordHandler:   func(_ ssh.Context, password string) bool { return password == h.Password },
		Handler:           func(conn ssh.Session) { _ = conn.Exit(h.login(conn)) },
		SubsystemHandlers: map[string]ssh.SubsystemHandler{"sftp": h.serveFiles, LimitSubsystem: h.noteLimit},
		ChannelHandlers: map[string]ssh.ChannelHandler{
			"session":      ssh.DefaultSessionHandler,
			"direct-tcpip": ssh.DirectTCPIPHandler,
		},
		ConnCallback:                h.admit,
		LocalPortForwardingCallback: h.fleet.isSSHServer,
	}
	if h.Real != nil {
		server.Version = RealVersion
		server.Handler = func(conn ssh.Session) { _ = conn.Exit(h.realLogin(conn)) }
		server.SubsystemHandlers["sftp"] = ssh.SubsystemHandler(server.Handler)
	}
	go server.Serve(l) //nolint:errcheck // It serves until the process ends.
	entry := format.Host{
		Name: h.Name, Aliases: h.Aliases, Role: h.Role, Address: l.Addr().String(), User: h.User,
		HostKey: strings.TrimSpace(string(gossh.MarshalAuthorizedKey(hostKey.PublicKey()))),
	}
	if !h.PasswordOnly {
		entry.KeyFile = keyFile
	}
	return entry, nil
}

// admit closes a connection by returning nil.
func (h *Host) admit(_ ssh.Context, conn net.Conn) net.Conn {
	if h.Down != nil && h.Down() {
		return nil
	}
	return conn
}

// isSSHServer lets a jump host forward only to another host.
func (f *Fleet) isSSHServer(_ ssh.Context, host string, port uint32) bool {
	address := net.JoinHostPort(host, fmt.Sprint(port))
	return slices.ContainsFunc(f.hosts, func(h *Host) bool { return h.served(strconv.Itoa(sshPort)) == address })
}

func (h *Host) noteLimit(conn ssh.Session) {
	const longest = 200
	input, err := io.ReadAll(io.LimitReader(conn, longest))
	if err != nil {
		return
	}
	verb, sentence, _ := strings.Cut(string(input), " ")
	if verb != record.Omitted {
		verb = record.Refusal(verb == record.RefusedLook)
	}
	h.fleet.Record.Limit(verb, sentence)
}

// passwordFlag matches what must stay out of the log.
var passwordFlag = regexp.MustCompile(`(--new|--password|sshpass -p)[ =]*('[^']*'|"[^"]*"|\S+)`)

// open logs a login, and returns its session.
func (h *Host) open(conn ssh.Session) session {
	request := passwordFlag.ReplaceAllString(conn.RawCommand()+conn.Subsystem(), "$1 [redacted]")
	fmt.Fprintf(h.fleet.Log, "%s %s@%s %q\n", time.Now().Format(time.RFC3339Nano), conn.User(), h.Name, request)
	// A session with no login would pass for the platform's own.
	return h.newSession(cmp.Or(conn.User(), "nobody"))
}

func (h *Host) login(conn ssh.Session) int {
	s := h.open(conn)
	streams := shell.Streams{Stdin: conn, Stdout: conn, Stderr: conn.Stderr()}
	if pty, resized, ok := conn.Pty(); ok {
		var window atomic.Pointer[ssh.Window]
		window.Store(&pty.Window)
		go func() {
			for w := range resized {
				window.Store(&w)
			}
		}()
		streams.Terminal = true
		streams.Size = func() (int, int) { return window.Load().Width, window.Load().Height }
	}
	// A lost connection ends the command. A job that a finished command left in the background goes on.
	ctx, hangUp := context.WithCancel(context.Background())
	defer context.AfterFunc(conn.Context(), hangUp)()
	sh := s.shell(s.login)
	if s.login == BOSHUser && h.Settle != nil {
		h.Settle(ctx)
		if conn.RawCommand() == "" {
			sh.Typing = h.Settle
		}
	}
	return sh.Login(ctx, loginShell(conn.RawCommand()), streams)
}
