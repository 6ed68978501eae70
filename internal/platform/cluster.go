package platform

import (
	"context"
	"net"
	"net/netip"

	"github.com/relapse-harness/relapse/internal/sim/nsx"
)

// cluster is what a backend provides.
type cluster interface {
	// Server is the API server's URL. It is known before Start.
	Server() string
	// Start returns once pods can be run.
	Start(ctx context.Context) error
	Nodes() (controlPlane string, workers []string)
	// Expose gives pods a way to a service of the platform, and returns the address that they dial.
	Expose(address netip.AddrPort) (net.Listener, string, error)
	SetKubelet(ctx context.Context, worker int, running bool) error
	SetOverlay(nsx.Overlay)
}
