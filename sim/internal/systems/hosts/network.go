package hosts

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// unservedPorts are those of a node's components that a real node has and a simulated one lacks.
// See https://kubernetes.io/docs/reference/networking/ports-and-protocols/.
var unservedPorts = []string{"2380", "2381", "10248", "10249", "10250", "10256", "10257", "10259"}

// Serves makes a port of the host lead to a real loopback address.
func (h *Host) Serves(port int, loopback string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ports[strconv.Itoa(port)] = loopback
}

func (h *Host) served(port string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ports[port]
}

func (h *Host) resolve(name string) (*Host, bool) {
	if name == "localhost" || name == "127.0.0.1" {
		return h, true
	}
	return h.fleet.Find(name)
}

func (h *Host) lookup(_ context.Context, name string) ([]string, error) {
	if target, ok := h.fleet.Find(name); ok {
		return []string{target.IP}, nil
	}
	if name == "localhost" {
		return []string{"127.0.0.1"}, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

// dial reaches the platform's own servers and, from a node, its pods. Nothing else is ever dialled on the real machine.
func (h *Host) dial(ctx context.Context, network, address string) (net.Conn, error) {
	name, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	refused := &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	target, isHost := h.resolve(name)
	_, notAnAddress := netip.ParseAddr(name)
	switch {
	case slices.Contains(h.fleet.Loopback, address):
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	case isHost && target.served(port) != "":
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", target.served(port))
		if err != nil || target.Doubt == nil {
			return conn, err
		}
		if what := target.Doubt(port); what != "" {
			conn = shell.DoubtfulConn{Conn: conn, What: what}
		}
		return conn, nil
	case isHost && slices.Contains(unservedPorts, port):
		sentence := "port " + port + " is not modelled on " + target.Name
		target.limit(record.RefusedLook, sentence)
		return nil, shell.UnservedError{Sentence: sentence, Refusal: refused}
	case isHost:
		return nil, refused
	case notAnAddress != nil:
		return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	case h.Dial != nil:
		return h.Dial(ctx, network, address)
	}
	return nil, refused
}
