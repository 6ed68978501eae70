package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/confine"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/absent"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
)

// Components are those of the control plane, besides etcd.
var Components = []string{self.KubeAPIServer, self.ControllerManager, self.Scheduler}

// plane runs the control plane's processes. Their hosts say when, by starting and stopping replicas.
// The linked controller-manager and scheduler share a process to save memory, until one of them is stopped, scraped or elected.
type plane struct {
	config backend.Config
	store  format.Etcd
	logs   map[string]*componentLog
	// booted is false while the end of any process is a failure to boot.
	booted atomic.Bool
	// shortNodeGrace is set once a node has been stopped or cut off.
	shortNodeGrace atomic.Bool

	mu        sync.Mutex
	processes map[string]*process
	// joined has each component and host that has had a replica.
	joined map[[2]string]bool
	// crashes has the last words of the settings that a process could not start with, by their digest.
	crashes map[string][]byte
}

// process is one child.
type process struct {
	// settings has those of each component that it runs.
	settings  map[string]*settings
	began     time.Time
	lastWords *tailbuf.Buffer
	stop      context.CancelFunc
	stopped   chan struct{}
}

func newPlane(config backend.Config) *plane {
	p := &plane{
		config: config, logs: map[string]*componentLog{},
		processes: map[string]*process{}, joined: map[[2]string]bool{}, crashes: map[string][]byte{},
	}
	for _, name := range Components {
		p.logs[name] = &componentLog{recent: tailbuf.New(128 << 10)}
	}
	return p
}

// start runs the components as a host will, since they have to be up before any kubelet or director.
func (p *plane) start(store format.Etcd, first native.Replica) error {
	p.store = store
	if err := p.writeFiles(); err != nil {
		return err
	}
	stock := map[string]*settings{}
	for _, name := range Components {
		first.Component, first.Args = name, p.Flags(name, first.IP)
		var err error
		if stock[name], err = p.readSettings(first); err != nil {
			return fmt.Errorf("read the settings of %s: %w", name, err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// The controllers wait for the API server themselves, so all the processes load side by side.
	for _, name := range Components {
		if name == self.KubeAPIServer || p.config.Metrics || p.config.LeaderElection || p.config.Upstream != "" {
			p.launch(false, map[string]*settings{name: stock[name]})
			delete(stock, name)
		}
	}
	if len(stock) > 0 {
		p.launch(false, stock)
	}
	return nil
}

// restart gives a component's process new wiring. Its replicas do not notice.
func (p *plane) restart(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.processes[name]; old != nil {
		p.halt(name)
		p.launch(false, map[string]*settings{name: old.settings[name]})
	}
}

// halt stops a component. A component that shared its process gets one of its own.
func (p *plane) halt(name string) {
	old := p.processes[name]
	if old == nil {
		return
	}
	old.stop()
	<-old.stopped
	delete(p.processes, name)
	for other, own := range old.settings {
		if other != name {
			p.launch(false, map[string]*settings{other: own})
		}
	}
}

// launch starts a child. With failover, other replicas would answer meanwhile, so the API server's callers wait and are not refused.
func (p *plane) launch(failover bool, components map[string]*settings) {
	ctx, stop := context.WithCancel(context.Background())
	child := &process{settings: components, began: time.Now(), lastWords: tailbuf.New(4 << 10), stop: stop, stopped: make(chan struct{})}
	name := "kube-controllers"
	var port *os.File
	if components[self.KubeAPIServer] != nil {
		name = self.KubeAPIServer
		if failover && p.config.Upstream == "" {
			port = p.holdPort()
		}
	}
	for component := range components {
		p.processes[component] = child
	}
	go func() {
		log := p.config.Log(name)
		err := p.run(ctx, child, port, io.MultiWriter(log, processLog{p, child}))
		halted := ctx.Err() != nil
		close(child.stopped)
		if halted {
			return
		}
		fmt.Fprintf(log, "%s ended: %v\n", name, err)
		if p.booted.Load() && exitedByItself(err) {
			p.ended(child)
		} else {
			p.config.Crash(fmt.Errorf("%s ended (%w): see %s.log", name, err, name))
		}
	}()
}

// holdPort listens in the API server's place. Where it cannot, it returns nil, and the API server tries for itself.
func (p *plane) holdPort() *os.File {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: p.config.Port})
	if err != nil {
		return nil
	}
	defer l.Close()
	file, _ := l.File() // See above.
	return file
}

// exitedByItself tells a component that gave up, over a lost lease or a bad file, from one that the machine killed or that panicked.
// Only the first belongs to the incident. After the second, the run cannot be trusted.
func exitedByItself(err error) bool {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.Exited() && exit.ExitCode() != self.Crashed
	}
	return errors.Is(err, errFinished)
}

var errFinished = errors.New("exit status 0")

// run starts a child and waits for it. The child ends when this process does.
func (p *plane) run(ctx context.Context, child *process, port *os.File, log io.Writer) error {
	defer port.Close()
	names := slices.Sorted(maps.Keys(child.settings))
	binary, err := self.Binary()
	if err != nil {
		return err
	}
	args := []string{self.Controllers}
	for _, name := range names {
		if err := child.settings[name].stage(); err != nil {
			return fmt.Errorf("copy the files of %s: %w", name, err)
		}
		switch {
		case p.config.Upstream != "":
			args = []string{self.Upstream, filepath.Join(p.config.Upstream, name)}
		case name == self.KubeAPIServer:
			args = []string{self.APIServer}
		default:
			args = append(args, name)
		}
		args = append(args, p.commandLine(name, child.settings[name])...)
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	// On loopback, a post-quantum key exchange only costs time.
	cmd.Env = append(os.Environ(), "GODEBUG=tlsmlkem=0", self.NewCluster+"="+strconv.FormatBool(!p.booted.Load()),
		self.Traits+"="+p.traits())
	cmd.Stdout, cmd.Stderr = log, log
	if port != nil {
		cmd.ExtraFiles, cmd.Env = []*os.File{port}, append(cmd.Env, self.HeldPort+"=true")
	}
	// cmd holds the other end open until this process is gone.
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	if err := p.startConfined(cmd, names[0]); err != nil {
		return fmt.Errorf("start it: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		return err
	}
	return errFinished
}

func (p *plane) traits() (words string) {
	for trait, holds := range map[absent.Trait]bool{
		absent.Kubeadm: p.config.Distribution == site.Kubeadm, absent.VSphere: p.config.VSphere,
		absent.Replicas: p.config.ControlPlanes > 1, absent.Election: p.config.LeaderElection,
	} {
		if holds {
			words += " " + string(trait)
		}
	}
	return words
}

// startConfined has the kernel hold a component to the run's folder, etcd and the API server. That also stops the calls that
// ignore the egress selector. Not every system can confine a process.
func (p *plane) startConfined(cmd *exec.Cmd, component string) error {
	policy := confine.Policy{Files: confine.Files{Write: []string{p.config.Dir, os.DevNull}}, Sockets: []string{p.config.Dir}, AsUser: true}
	for _, server := range append([]string{p.config.Server()}, p.store.Endpoints...) {
		policy.Reach = append(policy.Reach, netip.MustParseAddrPort(strings.TrimPrefix(server, "https://")))
	}
	refused := func(action string) {
		p.config.Record.NotModelled(component + " tried to " + action + ", which is not modelled")
	}
	err := policy.Start(confine.Observer{Refused: refused}, cmd.Start)
	// Only the linked API server refuses the volumes through which controller-manager would delete the machine's files.
	if errors.Is(err, confine.ErrUnavailable) && p.config.Upstream == "" {
		return cmd.Start()
	}
	return err
}
