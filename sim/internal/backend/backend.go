// Package backend is what the platform asks of a Kubernetes cluster.
package backend

import (
	"context"
	"io"
	"net"
	"net/netip"
	"strconv"
	"time"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/users"
	"github.com/relapse-harness/relapse/sim/internal/systems/nsx"
)

// Reconnect is client-go's first wait before it lists and watches again. Jitter adds up to as much again.
const Reconnect = 800 * time.Millisecond

// Config describes the cluster.
type Config struct {
	// Dir is the run's folder, and the working directory of the platform process.
	Dir string
	// Port is a free loopback port for the API server.
	Port int
	// MetricsPorts are two more, for controller-manager and the scheduler.
	MetricsPorts [2]int
	// Upstream is a folder of control-plane binaries. It is empty for the linked ones.
	Upstream string
	CA       *pki.CA
	Workers  int
	// ControlPlanes is the number of control-plane nodes, or 0 for one.
	ControlPlanes int
	// LeaderElection has the timers in package wire.
	LeaderElection bool
	// SmallAPIServer has the limits in package wire.
	SmallAPIServer bool
	Log            func(component string) io.Writer
	// Crash ends the platform, when a part of it has died.
	Crash func(error)
	// Record is told what the run meets that is not modelled.
	Record record.Func
	// Local is what a site file adds.
	Local wire.Local
	// Metrics has the components serve their metrics.
	Metrics bool
	// Distribution and VSphere say which objects a real cluster would have.
	Distribution site.Distribution
	VSphere      bool
}

// Server is the API server's URL.
func (c Config) Server() string { return "https://127.0.0.1:" + strconv.Itoa(c.Port) }

// Cluster is a backend.
type Cluster interface {
	Server() string
	// Host is the name or address at which the API server reaches etcd.
	Host() string
	Nodes() (controlPlane string, workers []string)
	Timers() []wire.Timer
	// Pace multiplies every wait that depends on how fast a pod starts.
	Pace() int
	// Start returns once pods can be run. admin is the platform's own identity.
	Start(ctx context.Context, store format.Etcd, admin *rest.Config) error
	// Users call the Services of a cluster that has started.
	Users() *users.Users
	// NodeAddress is the InternalIP of a node that has started. Index 0 is the control plane.
	NodeAddress(index int) string
	// Expose gives pods a way to a service that has this address in the simulated site, and returns the address that they dial.
	Expose(netip.AddrPort) (net.Listener, string, error)
	SetKubelet(ctx context.Context, worker int, running bool) error
	KubeletLog(worker int) ([]byte, error)
	// ControllerLog has the end of controller-manager's log, from before its last restart too.
	ControllerLog() ([]byte, error)
	// RotateLogs empties the log of every container.
	RotateLogs() error
	SetOverlay(nsx.Overlay)
	// CutOff makes what the API server sends to a pod's address vanish.
	CutOff(netip.Addr) error
	// Close removes whatever would outlive the process.
	Close() error
}
