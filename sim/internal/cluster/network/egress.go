package network

import (
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// Egress is the HTTP CONNECT proxy through which the API server reaches pods and nodes.
func (n *Network) Egress(from Place) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to, err := netip.ParseAddrPort(r.URL.Host)
		if err != nil || r.Method != http.MethodConnect {
			http.Error(w, "only the cluster's own addresses can be reached", http.StatusForbidden)
			return
		}
		cut := n.cut(to.Addr())
		select {
		case <-cut:
			poll.Pause(r.Context(), dialTimeout)
			http.Error(w, "i/o timeout", http.StatusGatewayTimeout)
			return
		default:
		}
		out, dialErr := n.Dial(r.Context(), from, to)
		in, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			if dialErr == nil {
				out.Close()
			}
			return
		}
		defer in.Close()
		if dialErr != nil {
			// The API server puts the status line in its own error.
			fmt.Fprintf(in, "HTTP/1.1 502 %v\r\n\r\n", dialErr)
			return
		}
		fmt.Fprint(in, "HTTP/1.1 200 OK\r\n\r\n")
		done := make(chan struct{})
		defer close(done)
		go func() {
			select {
			case <-cut:
				in.Close()
			case <-done:
			}
		}()
		Splice(in, out)
	})
}

// dialTimeout is the API server's own.
const dialTimeout = 30 * time.Second

func (n *Network) cut(address netip.Addr) chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cuts[address] == nil {
		n.cuts[address] = make(chan struct{})
	}
	return n.cuts[address]
}

// CutOff ends the API server's connections to an address, and makes new ones hang. It is called by one goroutine at a time.
func (n *Network) CutOff(address netip.Addr) {
	cut := n.cut(address)
	select {
	case <-cut:
	default:
		close(cut)
	}
}
