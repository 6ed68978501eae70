package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/confine"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
)

var components = []string{self.KubeAPIServer, self.ControllerManager, self.Scheduler}

// plane runs the control plane's processes, and restarts one that exits, as a kubelet would.
// The linked controller-manager and scheduler share a process to save memory, until one of them is stopped or scraped.
type plane struct {
	config       backend.Config
	store        format.Etcd
	logs         map[string]*tailbuf.Buffer
	frontProxyCA *pki.CA
	// booted is false while the end of any process is a failure to boot.
	booted atomic.Bool
	// shortNodeGrace is set once a node has been stopped or cut off.
	shortNodeGrace atomic.Bool

	mu        sync.Mutex
	processes map[string]*process
}

// process is the supervisor of one child.
type process struct {
	components []string
	alive      atomic.Bool
	stop       context.CancelFunc
	stopped    chan struct{}
}

func newPlane(config backend.Config) *plane {
	p := &plane{config: config, logs: map[string]*tailbuf.Buffer{}, processes: map[string]*process{}}
	for _, name := range components {
		p.logs[name] = tailbuf.New(256 << 10)
	}
	return p
}

func (p *plane) start(store format.Etcd) error {
	p.store = store
	if err := p.writeFiles(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// The controllers wait for the API server themselves, so all the processes load side by side.
	p.launch(self.KubeAPIServer)
	if p.config.Metrics || p.config.Upstream != "" {
		p.launch(self.ControllerManager)
		p.launch(self.Scheduler)
	} else {
		p.launch(self.ControllerManager, self.Scheduler)
	}
	return nil
}

// SetComponent starts or stops a component. It does not wait for one that it starts to be ready.
func (p *plane) SetComponent(_ context.Context, name string, running bool) error {
	if p.logs[name] == nil {
		return fmt.Errorf("the control plane has no component %q", name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !running {
		p.halt(name)
	} else if p.processes[name] == nil {
		p.launch(name)
	}
	return nil
}

// ComponentRunning is false for a component that is stopped, or waits to be restarted.
func (p *plane) ComponentRunning(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.processes[name] != nil && p.processes[name].alive.Load()
}

// ComponentLog has the end of a component's log, from before its last restart too.
func (p *plane) ComponentLog(name string) []byte {
	if p.logs[name] == nil {
		return nil
	}
	return []byte(p.logs[name].String())
}

// restart makes a component read its files again, unless it has been stopped.
func (p *plane) restart(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.processes[name] != nil {
		p.halt(name)
		p.launch(name)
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
	for _, other := range old.components {
		if other != name {
			p.launch(other)
		}
	}
}

func (p *plane) launch(names ...string) {
	ctx, stop := context.WithCancel(context.Background())
	child := &process{components: names, stop: stop, stopped: make(chan struct{})}
	child.alive.Store(true)
	for _, name := range names {
		p.processes[name] = child
	}
	go p.supervise(ctx, child)
}

func (p *plane) supervise(ctx context.Context, child *process) {
	defer close(child.stopped)
	name := "kube-controllers"
	if child.components[0] == self.KubeAPIServer {
		name = self.KubeAPIServer
	}
	writers := []io.Writer{p.config.Log(name)}
	for _, component := range child.components {
		writers = append(writers, p.logs[component])
	}
	log := io.MultiWriter(writers...)

	const firstDelay, longestDelay = 250 * time.Millisecond, 2 * time.Second
	for delay := firstDelay; ; delay = min(2*delay, longestDelay) {
		child.alive.Store(true)
		began := time.Now()
		err := p.run(ctx, child.components, log)
		child.alive.Store(false)
		if ctx.Err() != nil {
			return
		}
		fmt.Fprintf(log, "%s ended: %v\n", name, err)
		if !p.booted.Load() || !exitedByItself(err) {
			p.config.Crash(fmt.Errorf("%s ended (%w): see %s.log", name, err, name))
			return
		}
		if time.Since(began) > 2*longestDelay {
			delay = firstDelay
		}
		if !poll.Pause(ctx, delay) {
			return
		}
	}
}

// exitedByItself tells a component that gave up, over a lost lease or a bad file, from one that the machine killed or that panicked.
// Only the first belongs to the incident. After the second, the run cannot be trusted.
func exitedByItself(err error) bool {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.Exited() && exit.ExitCode() != self.Crashed
	}
	return errors.Is(err, errSettings) || errors.Is(err, errFinished)
}

var (
	errSettings = errors.New("bad settings")
	errFinished = errors.New("exit status 0")
)

// run starts a child and waits for it. The child ends when this process does.
func (p *plane) run(ctx context.Context, names []string, log io.Writer) error {
	binary, err := self.Binary()
	if err != nil {
		return err
	}
	args := []string{self.Controllers}
	for _, name := range names {
		flags, err := p.flags(name)
		if err != nil {
			return fmt.Errorf("%w: %w", errSettings, err)
		}
		switch {
		case p.config.Upstream != "":
			args = []string{self.Upstream, filepath.Join(p.config.Upstream, name)}
		case name == self.KubeAPIServer:
			args = []string{self.APIServer}
		default:
			args = append(args, name)
		}
		args = append(args, flags...)
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	// On loopback, a post-quantum key exchange only costs time.
	cmd.Env = append(os.Environ(), "GODEBUG=tlsmlkem=0", self.NewCluster+"="+strconv.FormatBool(!p.booted.Load()))
	cmd.Stdout, cmd.Stderr = log, log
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

// startConfined has the kernel hold a component to the run's folder, etcd and the API server. That also stops the calls that
// ignore the egress selector, such as those behind componentstatuses. Not every system can confine a process.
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
