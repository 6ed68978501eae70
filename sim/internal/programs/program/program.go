// Package program is what a pod's program sees of its container. The same
// program runs in process on a simulated node and in a real container on kind.
package program

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// Process is one container's view of the world.
type Process struct {
	Pod, Namespace string
	// Tag is the image's tag.
	Tag    string
	Args   []string
	Getenv func(string) string
	// ReadFile reads the container's mounted ConfigMaps and Secrets.
	ReadFile func(path string) ([]byte, error)
	// WriteFile writes to a mounted volume.
	WriteFile func(path string, content []byte) error
	Output    io.Writer
	// Kube has the pod's service account.
	Kube   *rest.Config
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Listen func(port uint16) (net.Listener, error)
	// ListenPacket is nil where the network carries only streams.
	ListenPacket func(port uint16) (net.PacketConn, error)
	// HoldMemory says how much the program's data takes from now on. It does not return if that gets the container killed.
	HoldMemory func(bytes int64)
	// Intercept has the node answer its pods' connections to an address, at the same port of its own, until the program ends.
	// It is nil unless the pod is on the host network of a simulated node.
	Intercept func(netip.AddrPort)
	// NotModelled is told when the program is asked for something that the real one does and it does not.
	NotModelled func(sentence string)
	// InContainer is true in a real container, where the files and the network of the process are the pod's.
	InContainer bool
	// StandIn is set when the program runs in the place of a site's own image.
	StandIn *StandIn
}

// Main runs until it is done or ctx ends, which stands for SIGTERM.
type Main func(ctx context.Context, p *Process) error

// Image is a program and the tags that it is published under.
type Image struct {
	Name string
	Tags []string
	Main Main
}

// Find looks up an image reference.
func Find(images []Image, reference string) (main Main, tag string, ok bool) {
	name, tag, _ := strings.Cut(strings.TrimPrefix(reference, fixture.Registry), ":")
	for _, image := range images {
		if image.Name == name && slices.Contains(image.Tags, tag) {
			return image.Main, tag, true
		}
	}
	return nil, "", false
}

// Log writes to the container's log.
func (p *Process) Log() *slog.Logger { return slog.New(slog.NewTextHandler(p.Output, nil)) }

// Flags is a flag set that reports to the container's log.
func (p *Process) Flags(name string) *flag.FlagSet {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(p.Output)
	return flags
}

// TLS is the configuration of a server whose pair is mounted.
func (p *Process) TLS(certFile, keyFile string) (*tls.Config, error) {
	cert, certErr := p.ReadFile(certFile)
	key, keyErr := p.ReadFile(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	return &tls.Config{Certificates: []tls.Certificate{pair}}, err
}

// serverErrors logs a caller's refusal of the certificate. A caller that only hangs up may be one of relapse's own checks.
type serverErrors struct{ log io.Writer }

func (w serverErrors) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte("remote error")) {
		return len(line), nil
	}
	return w.log.Write(line)
}

// Serve serves HTTP, or HTTPS if the server has a TLS configuration, until ctx ends.
// It then lingers, so that callers can learn that the endpoint has gone.
func (p *Process) Serve(ctx context.Context, port uint16, server *http.Server, linger time.Duration) error {
	l, err := p.Listen(port)
	if err != nil {
		return err
	}
	server.ErrorLog = log.New(serverErrors{p.Output}, "", log.LstdFlags)
	server.ReadHeaderTimeout = time.Minute
	defer context.AfterFunc(ctx, func() {
		poll.Pause(context.Background(), linger)
		server.Close()
	})()
	if server.TLSConfig != nil {
		err = server.ServeTLS(l, "", "")
	} else {
		err = server.Serve(l)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("serve port %d: %w", port, err)
}
