// Package command runs a program of this machine as a pod's container.
//
// The program gets Linux namespaces of its own. It sees this machine's files, with the container's mounts laid over them.
// Its network has only the pod's address and the API server's. It is no sandbox: it can change whatever the user can.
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
}

// Mount lays a real file or folder over a path.
type Mount struct{ Source, Target string }

// The sockets in a process's folder. Through the first the platform reaches its ports, and through the second it reaches the API server.
const (
	inbound  = "in.sock"
	outbound = "out.sock"
)

// ErrUnavailable says that this machine cannot give a process namespaces of its own.
var ErrUnavailable = errors.New("a command for an image needs Linux, with user namespaces allowed")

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
	if err := isolate(cmd); err != nil {
		return nil, err
	}
	// The helper reads its Spec here, and ends when this process does.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	api, err := net.Listen("unix", filepath.Join(dir, outbound))
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		api.Close()
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	go relay.Serve(api, func(net.Conn) (net.Conn, error) { return dialAPIServer() })
	_ = json.NewEncoder(stdin).Encode(spec) // Wait reports a helper that has already ended.
	return &Process{dir: dir, cmd: cmd, api: api}, nil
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

// Environment is what the program needs besides its pod's variables: the way to the API server, and to this machine's tools.
func Environment() []string {
	return []string{"KUBERNETES_SERVICE_PORT=" + apiServerPort, "PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
}
