package confine

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

// TestMain lets this binary be a client, with "dial NETWORK ADDRESS", and its own server too, with "self NETWORK ADDRESS".
func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != "dial" && os.Args[1] != "self" && os.Args[1] != "send" {
		os.Exit(m.Run())
	}
	if err := contact(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func contact(how, network, address string) error {
	switch how {
	case "self":
		listener, err := net.Listen(network, address)
		if err != nil {
			return err
		}
		defer listener.Close()
		address = listener.Addr().String()
	case "send":
		socket, err := net.ListenUDP(network, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return err
		}
		to := netip.MustParseAddrPort(address)
		_, plainErr := socket.WriteToUDPAddrPort([]byte("x"), to)
		_, _, messageErr := socket.WriteMsgUDPAddrPort([]byte("x"), nil, to)
		if plainErr == nil || messageErr == nil {
			return nil
		}
		return errors.Join(plainErr, messageErr)
	}
	_, err := net.Dial(network, address)
	return err
}

type outcome struct {
	Output  string
	OK      bool
	Refused []string
}

// run runs a script in which $0 is this binary.
func run(t testing.TB, p Policy, dir, script string) (o outcome) {
	t.Helper()
	self, err := os.Executable()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	var output strings.Builder
	cmd := exec.Command("/bin/sh", "-c", script, self)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	var mu sync.Mutex
	mu.Lock()
	err = p.Start(Observer{
		Processes: func() []int {
			mu.Lock()
			defer mu.Unlock()
			return []int{cmd.Process.Pid}
		},
		Refused: func(action string) {
			mu.Lock()
			defer mu.Unlock()
			o.Refused = append(o.Refused, action)
		},
	}, cmd.Start)
	mu.Unlock()
	if errors.Is(err, ErrUnavailable) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	ok := cmd.Wait() == nil
	mu.Lock()
	defer mu.Unlock()
	return outcome{output.String(), ok, o.Refused}
}

// folders makes a folder to work in, which holds a protected one, and a file outside it.
func folders(t *testing.T) (root string, p Policy) {
	g := NewWithT(t)
	root, err := filepath.EvalSymlinks(t.TempDir())
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.MkdirAll(root+"/work/kept/open", 0o700)).To(Succeed())
	g.Expect(os.WriteFile(root+"/outside", []byte("theirs"), 0o600)).To(Succeed())
	g.Expect(os.Symlink(root+"/outside", root+"/work/link")).To(Succeed())
	files := Files{Write: []string{root + "/work", root + "/work/kept/open", os.DevNull, "/dev/tty"}, Protect: []string{root + "/work/kept"}}
	return root, Policy{Files: files, AsUser: true}
}

func TestWritesOutsideAreRefusedAndNamed(t *testing.T) {
	root, policy := folders(t)
	before, _ := os.Stat(root + "/outside")
	for script, path := range map[string]string{
		"echo x >../outside":             "outside",
		"echo x >>link":                  "outside",
		"rm ../outside":                  "outside",
		"mv ../outside mine":             "outside",
		"touch a; mv a ../outside":       "outside",
		"ln ../outside hard":             "outside",
		"chmod 777 link":                 "outside",
		"touch -c -d yesterday link":     "outside",
		"exec 3<link; echo x >/dev/fd/3": "outside",
		"mkdir ../new":                   "new",
		"ln -s x ../new":                 "new",
		"cd kept; touch new":             "work/kept/new",
	} {
		got := run(t, policy, root+"/work", script)
		NewWithT(t).Expect(got).To(And(HaveField("OK", false), HaveField("Refused", ContainElement("write to "+root+"/"+path))), script)
	}
	after, _ := os.Stat(root + "/outside")
	NewWithT(t).Expect([]string{after.Mode().String(), after.ModTime().String()}).To(HaveExactElements(before.Mode().String(), before.ModTime().String()))
	NewWithT(t).Expect(os.ReadFile(root + "/outside")).To(BeEquivalentTo("theirs"))
}

func TestOrdinaryWorkIsNotRefused(t *testing.T) {
	root, policy := folders(t)
	got := run(t, policy, root+"/work", `set -e
		mkdir -p "$PWD/a/b" kept/open/c; echo one >a/f; sed -i s/one/two/ a/f; mv a/f a/b; chmod 600 a/b/f; cat a/b/f >/dev/stdout
		cp -a link a/; tar cf a.tar a; rm -r a; tar xf a.tar; rm -f ../missing link; cat ../outside 2>/dev/null
		bash -c 'echo " three" > >(cat); wait $!'`)
	NewWithT(t).Expect(got).To(Equal(outcome{Output: "two\ntheirs three\n", OK: true}))
}

func TestReadingCanBeLimited(t *testing.T) {
	root, policy := folders(t)
	policy.Read = []string{"/usr", "/bin", "/lib", "/lib64", "/missing"}
	got := run(t, policy, root+"/work", `echo mine >f; cat f; cat link 2>/dev/null || echo no`)
	NewWithT(t).Expect(got.Output).To(Equal("mine\nno\n"))
}

func listen(t *testing.T, network, address string) string {
	listener, err := net.Listen(network, address)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestOnlyTheGivenServersAndItsOwnAreReached(t *testing.T) {
	g := NewWithT(t)
	root, policy := folders(t)
	given, other := listen(t, "tcp", "127.0.0.1:0"), listen(t, "tcp", "127.0.0.1:0")
	policy.Reach = []netip.AddrPort{netip.MustParseAddrPort(given)}
	// A rule for ports alone would let this one through.
	samePort := listen(t, "tcp", fmt.Sprint("127.0.0.2:", policy.Reach[0].Port()))
	agent, abstract := listen(t, "unix", root+"/work/agent"), listen(t, "unix", "@"+root)
	datagrams, err := net.ListenPacket("udp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer datagrams.Close()
	udp := datagrams.LocalAddr().String()

	for _, arguments := range []string{"dial tcp " + given, "self tcp 127.0.0.1:0", "self unix own", "self unix @" + root + "/own"} {
		g.Expect(run(t, policy, root+"/work", `exec "$0" `+arguments)).To(Equal(outcome{OK: true}), arguments)
	}
	for arguments, refused := range map[string]string{
		"dial tcp " + other:     "connect to " + other,
		"dial tcp " + samePort:  "connect to " + samePort,
		"dial udp " + udp:       "connect to " + udp,
		"send udp " + udp:       "connect to " + udp,
		"dial unix agent":       "connect to the socket " + agent,
		"dial unix " + abstract: "connect to the socket " + abstract,
	} {
		got := run(t, policy, root+"/work", `exec "$0" `+arguments)
		g.Expect(got).To(And(HaveField("OK", false), HaveField("Refused", HaveEach(refused))), arguments)
	}
	closed := run(t, policy, root+"/work", fmt.Sprint(`exec "$0" dial tcp 127.0.0.3:`, policy.Reach[0].Port()))
	g.Expect(closed).To(And(HaveField("Output", ContainSubstring("connection refused")), HaveField("Refused", BeEmpty())))
}

func TestRootLosesItsCapabilitiesAndTheParentKeepsItsRights(t *testing.T) {
	root, policy := folders(t)
	policy.AsUser = false
	got := run(t, policy, root, `grep -c 'Cap\(Eff\|Prm\).*0000000000000000' /proc/self/status`)
	NewWithT(t).Expect(got.Output).To(Equal("2\n"))
	NewWithT(t).Expect(os.WriteFile(root+"/outside", nil, 0o600)).To(Succeed())
}

func BenchmarkThousandWrites(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		run(b, Policy{Files: Files{Write: []string{dir}}}, dir, `for i in $(seq 1000); do : >f; done`)
	}
}
