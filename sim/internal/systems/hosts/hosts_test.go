package hosts

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newKey() ssh.Signer {
	_, private, err := ed25519.GenerateKey(nil)
	return must(ssh.NewSignerFromKey(must(private, err)))
}

type lab struct {
	*Host
	entry format.Host
	key   ssh.Signer
	// backing is the real file behind /etc/job/key.
	backing string

	recordsMu sync.Mutex
	records   []record.Record
}

func newLab(t *testing.T) *lab {
	// A session's background jobs may need their pipes for as long as the run lasts, so those go only with the run's folder.
	t.Setenv(rundir.Variable, t.TempDir())
	l := &lab{key: newKey(), backing: filepath.Join(t.TempDir(), "key")}
	fleet := &Fleet{Log: io.Discard, Record: func(r record.Record) {
		l.recordsMu.Lock()
		defer l.recordsMu.Unlock()
		l.records = append(l.records, r)
	}}
	l.Host = fleet.Add("master/0", format.RoleMaster, "10.0.1.20")
	NewWithT(t).Expect(os.WriteFile(l.backing, []byte("old\n"), 0o600)).To(Succeed())
	l.User = "vcap"
	l.Mount("/etc/job/key", Backed(l.backing))
	l.Mount("/etc/words", Text("one\nTwo (2)\n\none one\na+b"))
	l.Command("/opt/bin/service", func(_ context.Context, c *Call) error {
		c.Changed(c.Args[0], "service", c.Args[1])
		return nil
	})
	l.entry = must(l.Serve(l.key.PublicKey(), "key-file"))
	return l
}

func (l *lab) asRoot() *lab {
	l.entry.User = "root"
	return l
}

func (l *lab) recorded() []record.Record {
	l.recordsMu.Lock()
	defer l.recordsMu.Unlock()
	return l.records
}

func dial(entry format.Host, auth ssh.AuthMethod) (*ssh.Client, error) {
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(entry.HostKey))
	if err != nil {
		return nil, err
	}
	return ssh.Dial("tcp", entry.Address, &ssh.ClientConfig{User: entry.User, Auth: []ssh.AuthMethod{auth}, HostKeyCallback: ssh.FixedHostKey(hostKey)})
}

type result struct {
	Stdout, Stderr string
	Status         int
}

// ssh runs a command as the operator, or a login shell if there is none.
func (l *lab) ssh(t *testing.T, command, stdin string, pty bool) result {
	t.Helper()
	g := NewWithT(t)
	client := must(dial(l.entry, ssh.PublicKeys(l.key)))
	defer client.Close()
	s := must(client.NewSession())
	stdout, stderr := tailbuf.New(1<<16), tailbuf.New(1<<16)
	s.Stdin, s.Stdout, s.Stderr = strings.NewReader(stdin), stdout, stderr
	if pty {
		g.Expect(s.RequestPty("xterm", 24, 200, nil)).To(Succeed())
	}
	if command == "" {
		g.Expect(s.Shell()).To(Succeed())
	} else {
		g.Expect(s.Start(command)).To(Succeed())
	}
	err, status := s.Wait(), 0
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		status = exit.ExitStatus()
	} else if !errors.Is(err, io.EOF) { // A command can end before its input has been sent.
		g.Expect(err).NotTo(HaveOccurred())
	}
	return result{stdout.String(), stderr.String(), status}
}

func TestAuthentication(t *testing.T) {
	l := newLab(t)
	locked := l.fleet.Add("supervisor", format.RoleSupervisor, "10.0.0.3")
	locked.PasswordOnly = true
	lockedEntry := must(locked.Serve(l.key.PublicKey(), "key-file"))
	for name, tt := range map[string]struct {
		entry format.Host
		auth  ssh.AuthMethod
		in    bool
	}{
		"operator's key":            {l.entry, ssh.PublicKeys(l.key), true},
		"another key":               {l.entry, ssh.PublicKeys(newKey()), false},
		"password":                  {lockedEntry, ssh.Password(locked.Password), true},
		"another host's password":   {lockedEntry, ssh.Password(l.Password), false},
		"key on password-only host": {lockedEntry, ssh.PublicKeys(l.key), false},
	} {
		client, err := dial(tt.entry, tt.auth)
		if (err == nil) != tt.in {
			t.Errorf("%s: error %v, want a login: %t", name, err, tt.in)
		}
		if err == nil {
			client.Close()
		}
	}
	g := NewWithT(t)
	g.Expect(l.entry).To(And(HaveField("Address", HavePrefix("127.0.0.1:")), HaveField("User", "vcap"), HaveField("KeyFile", "key-file")))
	g.Expect(lockedEntry).To(And(HaveField("User", "root"), HaveField("KeyFile", "")))
}

func TestShellChangesNothing(t *testing.T) {
	l := newLab(t)
	for script, want := range map[string]result{
		"hostname; whoami; sudo whoami; whoami":                           {Stdout: "master/0\nvcap\nroot\nvcap\n"},
		"for i in 1 2; do echo $i; done; exit 7":                          {Stdout: "1\n2\n", Status: 7},
		"cat /nonesuch":                                                   {Stderr: "cat: /nonesuch: No such file or directory\n", Status: 1},
		"cd /etc/job && cat key ../job/key <key; ls key; echo /etc/words": {Stdout: "old\nold\nkey\n/etc/words\n"},
		"cd /etc/job; pwd -P; sudo sh -c 'cat key'":                       {Stdout: "/etc/job\nold\n"},
		"echo piped | sudo bash -c cat":                                   {Stdout: "piped\n"},
		"sudo -u vcap whoami; sudo su -c whoami":                          {Stdout: "vcap\nroot\n"},
		"[ -f /etc/words -a -d /etc/job -a ! -e /tmp/y ] && echo yes":     {Stdout: "yes\n"},
		"[ -O /etc ]; [ -G /etc/words ]; echo alive":                      {Stdout: "alive\n"},
		"command -v service echo; type service; which grep":               {Stdout: "/opt/bin/service\necho\nservice is /opt/bin/service\n/usr/bin/grep\n"},
		"echo a >/dev/stderr; echo b >/dev/stdout; echo c >/dev/null":     {Stdout: "b\n", Stderr: "a\n"},
		`echo "${TMPDIR:-unset}"`:                                         {Stdout: "unset\n"},
		"echo a >/tmp/x; echo b >>/tmp/x; cat /tmp/x; rm /tmp/x":          {Stdout: "a\nb\n"},
		"cp /etc/job/key /tmp/ && cat /tmp/key":                           {Stdout: "old\n"},
		"echo x >/etc/words":                                              {Stderr: "bash: /etc/words: Permission denied\n", Status: 1},
		"echo x >/tmp":                                                    {Stderr: "bash: /tmp: Is a directory\n", Status: 1},
		"rm /etc/words":                                                   {Stderr: "rm: cannot remove '/etc/words': Permission denied\n", Status: 1},
		"rm -f /x && rm /x":                                               {Stderr: "rm: cannot remove '/x': No such file or directory\n", Status: 1},
	} {
		if got := l.ssh(t, script, "", false); got != want {
			t.Errorf("%s:\n got %#v\nwant %#v", script, got, want)
		}
	}
	NewWithT(t).Expect(l.recorded()).To(BeEmpty())
}

func TestInteractive(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	const typed = "whoami\nsudo -i\ncd /etc\nif true; then\nwhoami\nfi\nexit\nwhoami\nexit 3\n"
	g.Expect(l.ssh(t, "", typed, false)).To(Equal(result{Stdout: "vcap\nroot\nvcap\n", Status: 3}))
	g.Expect(l.ssh(t, "sudo -i", "whoami\n", false)).To(Equal(result{Stdout: "root\n"}))
	g.Expect(l.ssh(t, "", ")\necho on\n", false)).To(And(HaveField("Stdout", "on\n"), HaveField("Stderr", HavePrefix("bash: "))))

	screen := l.ssh(t, "", strings.ReplaceAll(typed, "\n", "\r"), true)
	g.Expect(screen.Status).To(Equal(3))
	g.Expect(strings.ReplaceAll(screen.Stdout, "\r", "")).To(Equal(`vcap@master/0:~$ whoami
vcap
vcap@master/0:~$ sudo -i
root@master/0:~# cd /etc
root@master/0:/etc# if true; then
> whoami
> fi
root
root@master/0:/etc# exit
vcap@master/0:~$ whoami
vcap
vcap@master/0:~$ exit 3
`))
}

func TestHop(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	other := l.fleet.Add("supervisor", format.RoleSupervisor, "10.0.0.3")
	const hop = "ssh -o StrictHostKeyChecking=no root@10.0.0.3 'hostname; whoami; pwd'"
	g.Expect(l.ssh(t, "cd /etc; "+hop, other.Password+"\n", false)).To(Equal(result{Stdout: "supervisor\nroot\n/root\n"}))
	g.Expect(l.ssh(t, hop, "wrong\n", false)).To(Equal(result{Stderr: "root@10.0.0.3: Permission denied (publickey,password).\n", Status: 255}))
	g.Expect(l.ssh(t, "ssh nowhere true", "", false).Stderr).To(ContainSubstring("Could not resolve hostname nowhere"))
}

func TestChangesAreRecorded(t *testing.T) {
	change := func(verb, resource, name, summary string) record.Record {
		return record.Record{System: record.Host, Namespace: "master/0", Verb: verb, Resource: resource, Name: name, Summary: "master/0: " + summary}
	}
	write, remove := change("write", "file", "/etc/job/key", "write /etc/job/key"), change("remove", "file", "/etc/job/key", "remove /etc/job/key")
	for _, tt := range []struct {
		script, content string
		records         []record.Record
	}{
		{"sudo service restart etcd", "old\n", []record.Record{change("restart", "service", "etcd", "service restart etcd")}},
		{"echo new >>/etc/job/key", "old\nnew\n", []record.Record{write}},
		{"cd /etc/job; sed -i s/old/new/ key", "new\n", []record.Record{write}},
		{"echo new >/tmp/key; cp /tmp/key /tmp/../etc/job", "new\n", []record.Record{write}},
		{"rm -rf /etc/job", "", []record.Record{remove}},
		{"rm /etc/job/key; echo new >/etc/job/key", "new\n", []record.Record{remove, write}},
	} {
		t.Run(tt.script, func(t *testing.T) {
			g, l := NewWithT(t), newLab(t).asRoot()
			g.Expect(l.ssh(t, tt.script, "", false)).To(BeZero())
			if tt.content == "" {
				g.Expect(l.backing).NotTo(BeAnExistingFile())
			} else {
				g.Expect(os.ReadFile(l.backing)).To(BeEquivalentTo(tt.content))
			}
			g.Expect(l.Run(t.Context(), "service stop etcd")).To(BeEmpty())
			g.Expect(l.recorded()).To(Equal(tt.records), "only the operator's changes count")
		})
	}
}

func TestRealMachineIsOutOfReach(t *testing.T) {
	g, l, dir := NewWithT(t), newLab(t).asRoot(), t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("REAL", "leaked")
	program := filepath.Join(dir, "leaked")
	source := "#!/bin/sh\necho leaked\n"
	g.Expect(os.WriteFile(program, []byte(source), 0o700)).To(Succeed())
	for _, script := range []string{
		"$f", "exec $f", "sudo $f", "sh $f", ". $f", "PATH=$d leaked", "cat $f", "cat <$f", "echo $(<$f)", "ls $d", "echo $d/*",
		"cd $d && echo leaked", "[ -e $f ] && echo leaked", "[ -x $f ] && echo leaked", "echo $REAL",
		"command -v $f", "type $f", "PATH=$d type -p leaked", "builtin type $f", "command command -v $f",
		"rm -rf $d", "echo x >$f; rm $f", "eval 'true <(echo x)'",
		// The interpreter opens names like those of its own pipes by itself.
		"echo x >$d/sh-interp-1; rm $d/sh-interp-1",
	} {
		got := l.ssh(t, fmt.Sprintf("d=%q f=%q; %s", dir, program, script), "", false)
		g.Expect(got.Stdout).NotTo(ContainSubstring("leaked"), script)
		g.Expect(os.ReadDir(dir)).To(HaveLen(1), script)
		g.Expect(os.ReadFile(program)).To(BeEquivalentTo(source), script)
	}
}
