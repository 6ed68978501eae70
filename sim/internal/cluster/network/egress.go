package network

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// apiServerDialTimeout is the API server's own.
const apiServerDialTimeout = 30 * time.Second

// Egress is the HTTP CONNECT proxy through which the API server reaches pods and nodes.
func (n *Network) Egress(from Place) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to, err := netip.ParseAddrPort(r.URL.Host)
		if err != nil || r.Method != http.MethodConnect {
			http.Error(w, "only the cluster's own addresses can be reached", http.StatusForbidden)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), apiServerDialTimeout)
		defer cancel()
		out, dialErr := n.dial(ctx, flow{from: from, to: to, protocol: corev1.ProtocolTCP, fromAPIServer: true})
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
		Splice(in, out)
	})
}
