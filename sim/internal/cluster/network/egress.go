package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
)

// apiServerDialTimeout is the API server's own.
const apiServerDialTimeout = 30 * time.Second

// Egress is the HTTP CONNECT proxy through which the API server makes its calls. It dials as a process on the API server's node
// would, so loopback is that node's. leaves is told of each address that it could not reach because that is outside the cluster.
func Egress(node Resolver, leaves func(address string)) http.Handler {
	node.apiServer = true
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.Error(w, "this proxy only makes tunnels", http.StatusMethodNotAllowed)
			return
		}
		in, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer in.Close()
		ctx, cancel := context.WithTimeout(r.Context(), apiServerDialTimeout)
		defer cancel()
		out, err := node.Dial(ctx, "tcp", r.URL.Host)
		if err != nil {
			if isOutside(r.URL.Hostname(), err) {
				leaves(r.URL.Host)
			}
			// The API server puts the status line in its own error.
			fmt.Fprintf(in, "HTTP/1.1 502 %v\r\n\r\n", err)
			return
		}
		fmt.Fprint(in, "HTTP/1.1 200 OK\r\n\r\n")
		relay.Join(in, out)
	})
}

// isOutside reports whether a dial that failed here might have succeeded from a real control-plane node.
func isOutside(host string, failure error) bool {
	if _, unknown := errors.AsType[*net.DNSError](failure); unknown {
		// A real node does not know the cluster's own names either.
		host = strings.TrimSuffix(host, ".")
		return !strings.HasSuffix(host, ".svc") && !strings.HasSuffix(host, ".cluster.local")
	}
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && !inCluster(ip)
}

func inCluster(ip netip.Addr) bool {
	return nodeCIDR.Contains(ip) || netip.MustParsePrefix(PodCIDR).Contains(ip) || netip.MustParsePrefix(ServiceCIDR).Contains(ip)
}
