// Package hosts simulates machines that are reached by SSH. Each has a real SSH server, and the simulated shell
// with files, services and commands of its own.
package hosts

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"io/fs"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Fleet is the hosts of one platform. It is complete before any host is served.
type Fleet struct {
	Record record.Func
	Log    io.Writer
	// Loopback has the real addresses that the remediation is given, which every host can reach too.
	Loopback []string
	// Kubeadm says that the masters and workers are nodes, which are real on kind.
	Kubeadm bool
	// OwnNames are the names that a site file gives to hosts, by the published ones.
	OwnNames map[string]string
	// HarnessCert and HarnessKey are the identity of kubectl in the scenario's own commands.
	HarnessCert, HarnessKey []byte

	hosts []*Host
	jobs  jobs
}

// Host is one machine.
type Host struct {
	// Name is the published name, which records use. The site's own name for the host is among the Aliases.
	Name    string
	Aliases []string
	Role    format.Role
	// IP is only a name for the host. Its SSH server listens on loopback.
	IP             string
	User, Password string
	// PasswordOnly refuses the operator's key.
	PasswordOnly bool
	Files        *shell.Memory
	// Disk is the same files, with an account of who has changed them.
	Disk *disk.Disk
	// MemberOf, if set, names the etcd member in whose data directory a file is, and says whether it runs.
	MemberOf func(name string) (member string, running bool)
	// Real is set if the host is not simulated.
	Real *Real
	// Kube is the identity of kubectl, on a host that has one.
	Kube *rest.Config
	// Dial reaches pods and Services, from a host that is a node.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Absent are the commands of another distribution.
	Absent []string
	// Exact has the beginnings of the paths at which the host lacks nothing, such as those of another distribution.
	Exact []string
	// Down, if set, says whether the host is off or cut off. It then takes no SSH connection.
	Down func() bool
	// Doubt, if set, says what is not modelled in the present answers of a port, or nothing.
	Doubt func(port string) string
	// Settle, if set, waits for what the host's supervisor has taken on. bosh ssh takes seconds to log in, and so does a person to type.
	Settle func(ctx context.Context)

	fleet  *Fleet
	booted time.Time
	// owners has a shell.Owner for the path of each file that may not be root's.
	owners sync.Map
	// had has each path that has been written or removed, and made each directory that a session has made.
	had, made sync.Map

	mu       sync.Mutex
	commands map[string]Command
	services []*Service
	logs     map[string]*mountedLog
	// ports maps a port of the host to the real loopback address that serves it.
	ports map[string]string
}

// standardDirectories are those that a runbook can count on without making them.
const standardDirectories = `/etc/cron.d /etc/cron.daily /etc/default /etc/logrotate.d /etc/profile.d /etc/sudoers.d /etc/sysctl.d
	/etc/systemd/system /home /mnt /opt /root /run /srv /tmp /usr/local/bin /usr/local/sbin /var/backups /var/lib /var/lock /var/log
	/var/run /var/tmp`

// Add makes a host that has the common commands.
func (f *Fleet) Add(name string, role format.Role, ip string, aliases ...string) *Host {
	h := &Host{
		Name: name, Role: role, IP: ip, Aliases: append(aliases, ip), User: "root", Password: rand.Text(), Files: shell.NewMemory(),
		fleet: f, booted: time.Now(), commands: commonCommands(), ports: map[string]string{}, logs: map[string]*mountedLog{},
	}
	if h.ownName() != name {
		h.Aliases = append(h.Aliases, h.ownName())
	}
	for dir := range strings.FieldsSeq(standardDirectories) {
		_ = h.Files.Mkdir(dir) // Nothing is in the way yet.
	}
	for dir, mode := range map[string]fs.FileMode{"/root": 0o700, "/tmp": 0o777, "/var/tmp": 0o777} {
		_ = h.Files.Chmod(dir, mode) // It has just been made.
	}
	if role != format.RoleDirector {
		h.Exact = []string{"/var/vcap"}
	}
	h.Files.Watch(func(name string) { h.had.Store(name, true) })
	h.Disk = disk.New(name, h.Files)
	f.hosts = append(f.hosts, h)
	return h
}

// Booted is when the host was started.
func (h *Host) Booted() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.booted
}

func (h *Host) ownName() string { return cmp.Or(h.fleet.OwnNames[h.Name], h.Name) }

// Hosts lists the hosts in the order that they were added.
func (f *Fleet) Hosts() []*Host { return f.hosts }

// Find looks a host up by name, alias or address.
func (f *Fleet) Find(name string) (*Host, bool) {
	for _, h := range f.hosts {
		if h.Name == name || slices.Contains(h.Aliases, name) {
			return h, true
		}
	}
	return nil, false
}

// Command installs a program. It can be called by its base name from any directory.
func (h *Host) Command(name string, run Command) {
	if path.IsAbs(name) {
		stub := Text(shell.Stub)
		stub.Mode = 0o755
		h.Mount(name, stub)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commands[path.Base(name)] = run
}

func (h *Host) command(name string) Command {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.commands[name]
}

// Run interprets a script for the platform itself, so nothing is recorded. Its background jobs go on until ctx ends.
func (h *Host) Run(ctx context.Context, script string) (output string, status int) {
	out := tailbuf.New(1 << 20)
	if h.Real != nil {
		status = h.realRun(ctx, script, out)
		return out.String(), status
	}
	status = h.newSession("").shell("root").Login(ctx, []string{"bash", "-c", script}, shell.Streams{Stdout: out, Stderr: out})
	return out.String(), status
}
