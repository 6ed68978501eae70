package access

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func newKey(t *testing.T) (ed25519.PrivateKey, ssh.Signer) {
	_, key, _ := ed25519.GenerateKey(nil)
	signer, err := ssh.NewSignerFromKey(key)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return key, signer
}

// listen serves each connection until the test ends.
func listen(t *testing.T, network, address string, serve func(net.Conn)) string {
	listener, err := net.Listen(network, address)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

// serveSSH takes any user's key. It answers every command with "ran", and forwards every connection to next.
func serveSSH(t *testing.T, next string, keys ...ssh.Signer) string {
	config := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil }}
	for _, key := range keys {
		config.AddHostKey(key)
	}
	return listen(t, "tcp", "127.0.0.1:0", func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for opened := range channels {
			channel, requests, _ := opened.Accept()
			if opened.ChannelType() == "session" {
				_ = (<-requests).Reply(true, nil)
				_, _ = io.WriteString(channel, "ran")
				_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
			} else if onward, err := net.Dial("tcp", next); err == nil {
				go io.Copy(onward, channel) //nolint:errcheck // It copies until either side closes.
				_, _ = io.Copy(channel, onward)
			}
			_ = channel.Close()
		}
	})
}

func TestAHostWithACertificateBehindAJumpHostAndAKeyWithAPassphrase(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	_, authority := newKey(t)
	_, hostKey := newKey(t)
	_, jumpKey := newKey(t)
	certificate := &ssh.Certificate{
		Key: hostKey.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"master.invalid"}, ValidBefore: ssh.CertTimeInfinity,
	}
	g.Expect(certificate.SignCert(rand.Reader, authority)).To(Succeed())
	certified, err := ssh.NewCertSigner(certificate, hostKey)
	g.Expect(err).NotTo(HaveOccurred())
	jump := serveSSH(t, serveSSH(t, "", hostKey, certified), jumpKey)

	known, keyFile := filepath.Join(dir, "known_hosts"), filepath.Join(dir, "key")
	lines := knownhosts.Line([]string{jump}, jumpKey.PublicKey()) + "\n@cert-authority *.invalid " + string(ssh.MarshalAuthorizedKey(authority.PublicKey()))
	own, _ := newKey(t)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(own, "", []byte("words"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(errors.Join(os.WriteFile(known, []byte(lines), 0o600), os.WriteFile(keyFile, pem.EncodeToMemory(locked), 0o600))).To(Succeed())
	s := New(format.Target{Hosts: []format.Host{
		{Name: "jump", Address: jump, KeyFile: keyFile, KnownHostsFile: known},
		{Name: "master", Address: "master.invalid", KeyFile: keyFile, KnownHostsFile: known, JumpHost: "jump"},
	}})

	t.Setenv("SSH_AUTH_SOCK", "")
	_, err = s.Run(t.Context(), "master", "true")
	g.Expect(err).To(MatchError(ContainSubstring("has a passphrase")))

	keyring := agent.NewKeyring()
	g.Expect(keyring.Add(agent.AddedKey{PrivateKey: own})).To(Succeed())
	t.Chdir(dir) // A socket's path has to be short.
	t.Setenv("SSH_AUTH_SOCK", listen(t, "unix", "agent", func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) }))
	g.Expect(s.Run(t.Context(), "master", "true")).To(Equal("ran"))
}
