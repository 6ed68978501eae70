package network

import (
	"fmt"
	"net/http"
	"net/netip"
)

// Egress is the HTTP CONNECT proxy through which the API server reaches pods and nodes.
func (n *Network) Egress(from Place) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to, err := netip.ParseAddrPort(r.URL.Host)
		if err != nil || r.Method != http.MethodConnect {
			http.Error(w, "only the cluster's own addresses can be reached", http.StatusForbidden)
			return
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
		Splice(in, out)
	})
}
