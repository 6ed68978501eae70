package hosts

import (
	"crypto/ed25519"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/relapse-harness/relapse/internal/client/sshclient"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestHostKeysAreVerifiedUnlessThatIsTurnedOff(t *testing.T) {
	g, home := NewWithT(t), t.TempDir()
	t.Setenv("HOME", home)
	public, _, _ := ed25519.GenerateKey(nil)
	other, _ := ssh.NewPublicKey(public)
	server := (&Fleet{Log: io.Discard}).Add("h", format.RoleESXi, "192.0.2.1")
	entry, err := server.Serve(other, "")
	g.Expect(err).NotTo(HaveOccurred())
	known := func(key string) string {
		path := filepath.Join(t.TempDir(), "known_hosts")
		g.Expect(os.WriteFile(path, []byte(knownhosts.Normalize(entry.Address)+" "+key), 0o600)).To(Succeed())
		return path
	}
	wrong := string(ssh.MarshalAuthorizedKey(other))
	for _, c := range []struct {
		host format.Host
		want string
	}{
		{format.Host{HostKey: entry.HostKey}, ""}, {format.Host{KnownHostsFile: known(entry.HostKey)}, ""}, {format.Host{Insecure: true}, ""},
		{format.Host{HostKey: wrong}, "host key mismatch"}, {format.Host{KnownHostsFile: known(wrong)}, "key mismatch"},
		{format.Host{KnownHostsFile: os.DevNull}, "key is unknown"}, {format.Host{}, "cannot be verified"},
	} {
		c.host.Address, c.host.User = entry.Address, "root"
		client, err := sshclient.DialThrough(t.Context(), &net.Dialer{}, c.host, ssh.Password(server.Password))
		if c.want != "" {
			g.Expect(err).To(MatchError(ContainSubstring(c.want)))
			continue
		}
		g.Expect(err).NotTo(HaveOccurred())
		client.Close()
	}
}
