package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

const (
	streamIdleTimeout  = 4 * time.Hour
	streamSetUpTimeout = remotecommand.DefaultStreamCreationTimeout
)

// streamTarget answers the request itself if it returns nil.
func (n *Node) streamTarget(w http.ResponseWriter, r *http.Request) (*instance, *remotecommand.Options) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return nil, nil
	}
	c := n.findContainer(w, r)
	if c == nil {
		return nil, nil
	}
	inst := c.running()
	if inst == nil {
		http.Error(w, fmt.Sprintf("container not found (%q)", c.name), http.StatusInternalServerError)
	}
	return inst, options
}

func (n *Node) exec(w http.ResponseWriter, r *http.Request) {
	inst, options := n.streamTarget(w, r)
	if inst != nil {
		remotecommand.ServeExec(w, r, inst, "", "", inst.name, r.URL.Query()["command"], options,
			streamIdleTimeout, streamSetUpTimeout, remotecommand.SupportedStreamingProtocols)
	}
}

func (n *Node) attach(w http.ResponseWriter, r *http.Request) {
	inst, options := n.streamTarget(w, r)
	if inst != nil {
		remotecommand.ServeAttach(w, r, inst, "", "", inst.name, options,
			streamIdleTimeout, streamSetUpTimeout, remotecommand.SupportedStreamingProtocols)
	}
}

func (n *Node) portForward(w http.ResponseWriter, r *http.Request) {
	p := n.findPod(r)
	if p == nil {
		http.Error(w, "pod not found", http.StatusNotFound)
		return
	}
	options, err := portforward.NewV4Options(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	spec := p.latest.Load()
	portforward.ServePortForward(w, r, p, spec.Name, string(spec.UID), options,
		streamIdleTimeout, streamSetUpTimeout, portforward.SupportedProtocols)
}

// ExecInContainer runs a command in the simulated shell, whatever the container's image. The command ends with the container.
func (inst *instance) ExecInContainer(_ context.Context, _, _, _ string, argv []string, in io.Reader, stdout, stderr io.WriteCloser,
	tty bool, resize <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	size := followSize(resize)
	visitor, err := inst.visit(argv, false)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(inst.alive)
	defer cancel()
	streams := shell.Streams{Stdin: in, Stdout: hangUp{stdout, cancel}, Stderr: hangUp{stderr, cancel}, Terminal: tty, Size: size}
	if tty {
		streams.Stderr = streams.Stdout
	}
	if status := visitor.Run(ctx, argv, streams); status != 0 {
		return utilexec.CodeExitError{Err: fmt.Errorf("command terminated with exit code %d", status), Code: status}
	}
	return nil
}

// visit is the shell in which a command from outside runs. byOperator says that the remediation gave it on the host.
func (inst *instance) visit(argv []string, byOperator bool) (shell.Shell, error) {
	if len(argv) == 0 {
		return shell.Shell{}, errors.New("you must specify at least one command for the container")
	}
	visitor := inst.shell
	visitor.Refused = inst.pod.node.Refused
	if files, ok := visitor.Files.(containerFiles); ok {
		visitor.Files = files.forExec(argv, byOperator)
	}
	if inst.image.idles {
		sentence := "the programs and files of the image " + inst.spec.Image + " are not modelled: exec has only the simulated shell"
		visitor.Refused(sentence, record.OnlyLooks(argv))
	}
	if !visitor.Has(argv...) {
		return visitor, execError(argv[0])
	}
	return visitor, nil
}

// hangUp ends a command whose reader has left. It discards a stream that was not asked for.
type hangUp struct {
	stream io.WriteCloser
	end    func()
}

func (h hangUp) Write(data []byte) (int, error) {
	if h.stream == nil {
		return len(data), nil
	}
	written, err := h.stream.Write(data)
	if err != nil {
		h.end()
	}
	return written, err
}

func followSize(resize <-chan remotecommand.TerminalSize) func() (columns, rows int) {
	var latest atomic.Pointer[remotecommand.TerminalSize]
	latest.Store(&remotecommand.TerminalSize{Width: 80, Height: 24})
	if resize != nil {
		go func() {
			for size := range resize {
				latest.Store(&size)
			}
		}()
	}
	return func() (int, int) {
		size := latest.Load()
		return int(size.Width), int(size.Height)
	}
}

// AttachContainer joins the caller to the container's input, and to what it prints from now on.
func (inst *instance) AttachContainer(ctx context.Context, _, _, _ string, in io.Reader, stdout, _ io.WriteCloser,
	_ bool, resize <-chan remotecommand.TerminalSize,
) error {
	followSize(resize)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	position := inst.log.tail(0)
	if in != nil && inst.input != nil {
		go func() {
			_, _ = io.Copy(inst.input, in) // Either side may end first.
			if inst.spec.StdinOnce {
				inst.input.Close()
			} else {
				cancel()
			}
		}()
	}
	inst.log.follow(ctx, position, func(entries []entry) bool {
		for _, e := range entries {
			_, _ = io.WriteString(hangUp{stdout, cancel}, e.text) // A failure ends ctx.
		}
		return true
	})
	return nil
}

// PortForward dials from inside the pod, so no policy or firewall applies.
func (p *pod) PortForward(ctx context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	defer stream.Close()
	place := p.where()
	conn, err := p.node.Network.Dial(ctx, place, netip.AddrPortFrom(place.IP, uint16(port)))
	if err != nil {
		return fmt.Errorf("failed to connect to localhost:%d inside namespace: %w", port, err)
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, stream)
		// The virtual network has no half-close. Like containerd, leave the answer a second to arrive.
		time.AfterFunc(time.Second, func() { conn.Close() })
	}()
	_, _ = io.Copy(stream, conn) // Either side may end first.
	return nil
}
