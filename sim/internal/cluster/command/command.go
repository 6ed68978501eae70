// Package command runs a program of this machine as a pod's container.
//
// The program runs in a sandbox. It can read this machine's files, with the container's mounts laid over them, and can write only
// to those mounts and to temporary folders of its own. Its network has only the pod's address and the API server's.
package command

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/sandbox"
	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// Spec is what the helper inside the namespaces is told.
type Spec struct {
	// Path is the program's absolute path, and Dir is where it starts.
	Path, Dir string
	Args, Env []string
	Hostname  string
	IP        netip.Addr
	Mounts    []Mount
	// Named are the words of the site's command. A file among them is shown even if it is in a temporary folder.
	Named []string
}

// Mount lays a file or a folder, named within the process's own folder, over a path.
type Mount struct{ Source, Target string }

// The sockets in a process's folder. Through the first the platform reaches its ports, and through the second it reaches the API server.
const (
	inbound  = "in.sock"
	outbound = "out.sock"
)

// failureDescriptor is where the helper says why it could not start the program. It closes without a word once the program runs.
const failureDescriptor = 3

// ErrUnavailable says that this machine could not start the program in a sandbox.
var ErrUnavailable = errors.New("its command could not be started in a sandbox, which needs Linux with Landlock and user namespaces " +
	"(Ubuntu allows those after: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0)")

// Process is a program that has been started.
type Process struct {
	dir string
	cmd *exec.Cmd
	api net.Listener
}

// Start runs the program until it ends, or until ctx does, which kills it and all that it started.
// dir is an empty folder with a short path, as sockets need.
func Start(ctx context.Context, dir string, spec Spec, output io.Writer, dialAPIServer func() (net.Conn, error)) (*Process, error) {
	helper, err := self.Binary()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, helper, self.Command)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, output, output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if err := new(sandbox.Layout).Unshare(cmd.SysProcAttr); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	// The helper reads its Spec here, and ends when this process does.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	failures, failure, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer failures.Close()
	defer failure.Close()
	cmd.ExtraFiles = []*os.File{failure}
	api, err := net.Listen("unix", filepath.Join(dir, outbound))
	if err != nil {
		return nil, fmt.Errorf("listen for the command's calls to the API server: %w", err)
	}
	if err := cmd.Start(); err != nil {
		api.Close()
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	failure.Close()
	go relay.Serve(api, func(net.Conn) (net.Conn, error) { return dialAPIServer() })
	_ = json.NewEncoder(stdin).Encode(spec) // Wait reports a helper that has already ended.
	process := &Process{dir: dir, cmd: cmd, api: api}
	// Stock Ubuntu lets the namespaces be made, and refuses only what the helper then does in them.
	if why, _ := io.ReadAll(failures); len(why) > 0 {
		process.Wait()
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, why)
	}
	return process, nil
}

// Terminate sends the program SIGTERM.
func (p *Process) Terminate() { _ = p.cmd.Process.Signal(syscall.SIGTERM) }

// Wait returns the program's exit status.
func (p *Process) Wait() int {
	defer p.api.Close()
	_ = p.cmd.Wait() // The status says it all.
	return exitStatus(p.cmd.ProcessState)
}

func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// Dial connects to one of the program's ports. It sends the port's number, and the helper answers with a byte if that is open.
func (p *Process) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(p.dir, inbound))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	err = binary.Write(conn, binary.BigEndian, port)
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// apiServerPort is not 443, which the program may want for itself on every address.
const apiServerPort = "16443"

// Environment is what the program needs besides its pod's variables: the way to the API server, and a home that it can write to.
func Environment() []string {
	return []string{"KUBERNETES_SERVICE_PORT=" + apiServerPort, "HOME=/tmp"}
}
