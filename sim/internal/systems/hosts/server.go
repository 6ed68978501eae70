package hosts

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/gliderlabs/ssh"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Serve starts the host's SSH server on loopback, and says how the operator reaches it.
func (h *Host) Serve(operator gossh.PublicKey, keyFile string) (format.Host, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return format.Host{}, err
	}
	hostKey, err := gossh.NewSignerFromKey(private)
	if err != nil {
		return format.Host{}, err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return format.Host{}, err
	}
	server := &ssh.Server{
		HostSigners:      []ssh.Signer{hostKey},
		PublicKeyHandler: func(_ ssh.Context, key ssh.PublicKey) bool { return !h.PasswordOnly && ssh.KeysEqual(key, operator) },
		PasswordHandler:  func(_ ssh.Context, password string) bool { return password == h.Password },
		Handler:          func(conn ssh.Session) { _ = conn.Exit(h.login(conn)) },
	}
	go server.Serve(l) //nolint:errcheck // It serves until the process ends.
	entry := format.Host{
		Name: h.Name, Aliases: h.Aliases, Role: h.Role, Address: l.Addr().String(), User: "root",
		HostKey: strings.TrimSpace(string(gossh.MarshalAuthorizedKey(hostKey.PublicKey()))),
	}
	if h.Role == format.RoleMaster || h.Role == format.RoleWorker {
		entry.User = "vcap"
	}
	if !h.PasswordOnly {
		entry.KeyFile = keyFile
	}
	return entry, nil
}

func (h *Host) login(conn ssh.Session) int {
	fmt.Fprintf(h.fleet.Log, "%s %s@%s %q\n", time.Now().Format(time.RFC3339Nano), conn.User(), h.Name, passwordFlag.ReplaceAllString(conn.RawCommand(), "$1 [redacted]"))
	s := &session{host: h, user: conn.User(), login: conn.User(), operator: true, stdout: conn, stderr: conn.Stderr(), input: plainInput(conn)}
	var stdin io.Reader = conn
	if pty, resized, ok := conn.Pty(); ok {
		t := term.NewTerminal(conn, "")
		resize := func(w ssh.Window) {
			if w.Width > 0 {
				_ = t.SetSize(w.Width, w.Height)
			}
		}
		resize(pty.Window)
		go func() {
			for w := range resized {
				resize(w)
			}
		}()
		s.stdout, s.stderr, s.input, stdin = t, t, terminalInput(t), nil
	}
	if conn.RawCommand() == "" {
		return s.interact(conn.Context())
	}
	if stdin == nil {
		return s.script(conn.Context(), conn.RawCommand(), nil)
	}
	// The interpreter and a command's own prompt must read the same pipe, or one would swallow the other's lines.
	r, w, err := os.Pipe()
	if err != nil {
		return s.status(err)
	}
	defer r.Close()
	go func() {
		_, _ = io.Copy(w, stdin)
		w.Close()
	}()
	s.input = plainInput(r)
	return s.script(conn.Context(), conn.RawCommand(), r)
}

// passwordFlag matches what must stay out of the log.
var passwordFlag = regexp.MustCompile(`(--new|--password)[ =]+('[^']*'|"[^"]*"|\S+)`)
