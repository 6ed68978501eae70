// Package nsx simulates NSX-T: the manager's REST API, the ESXi hosts and the
// agents on the cluster's VMs. Their state decides what the pod network carries.
package nsx

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const (
	// User is the manager's administrator.
	User = "admin"
	// geneveOverhead is outer IPv4, UDP, Geneve and inner Ethernet.
	geneveOverhead = 50
	requiredMTU    = 1600
)

// Overlay is what follows from NSX's state.
type Overlay struct {
	// MTU is the largest pod packet that crosses a tunnel.
	MTU int
	// Sandbox has, for each worker, why a new pod gets no network, or nil.
	Sandbox []error
}

// NSX is the whole simulation.
type NSX struct {
	Password string

	deployment *bosh.Deployment
	apply      func(Overlay)
	record     record.Func
	ncpLog     *tailbuf.Buffer

	mu            sync.Mutex
	profiles      []uplinkProfile
	pools         []ipPool
	nodes         []*transportNode
	physicalMTU   int
	controlStatus string
	ncpRunning    bool
	ncpConnected  bool
	// endpointState is the state of the manager that NCP last logged.
	endpointState string
}

// transportNode is an ESXi host with one worker VM on it.
type transportNode struct {
	id, name, tep             string
	hasHyperbus, hyperbusWell bool
	agentRunning              bool
	agentLog                  *tailbuf.Buffer
}

// New adds an ESXi host for each worker, and takes over the deployment's NSX jobs.
func New(d *bosh.Deployment, rec record.Func, apply func(Overlay)) *NSX {
	pool := func(name, cidr, start, end string) ipPool {
		return ipPool{resource{site.UUID(d.Site.Seed, name), d.Site.Name(name), "IpPool", 0}, []subnet{{cidr, []ipRange{{start, end}}}}}
	}
	profile := func(name string, mtu int) uplinkProfile {
		return uplinkProfile{resource{site.UUID(d.Site.Seed, name), d.Site.Name(name), "UplinkHostSwitchProfile", 0}, mtu}
	}
	n := &NSX{
		Password: rand.Text(), deployment: d, apply: apply, record: rec, ncpLog: tailbuf.New(16 << 10),
		physicalMTU: 9000, controlStatus: "STABLE", ncpRunning: true, ncpConnected: true, endpointState: "INITIALIZED",
		// The first profile is that of a switch with no tunnel, so its low MTU is harmless.
		profiles: []uplinkProfile{profile("edge-vlan-uplink", 1500), profile("esxi-overlay-uplink", requiredMTU)},
		pools: []ipPool{
			pool("tep-pool", "192.168.213.0/24", "192.168.213.10", "192.168.213.99"),
			pool("floating-pool", "10.40.14.0/24", "10.40.14.10", "10.40.14.127"),
			pool("ingress-pool", "10.40.14.0/24", "10.40.14.128", "10.40.14.250"),
		},
	}
	for i, worker := range d.WorkerVMs {
		name := fmt.Sprintf("%s-%02d", d.Site.Name("esxi"), i+1)
		node := &transportNode{
			id: site.UUID(d.Site.Seed, name), name: name, tep: fmt.Sprintf("192.168.213.%d", 10+i),
			hasHyperbus: true, hyperbusWell: true, agentRunning: true, agentLog: tailbuf.New(16 << 10),
		}
		n.nodes = append(n.nodes, node)
		n.installESXi(d.Fleet.Add(name, format.RoleESXi, fmt.Sprintf("10.0.2.%d", 11+i)), node)
		n.supervise(worker.Job("nsx-node-agent"), func(running bool) {
			node.agentRunning, node.hyperbusWell = running, node.hyperbusWell || running
		})
		worker.Mount("/var/vcap/sys/log/nsx-node-agent/nsx-node-agent.stdout.log", logFile(node.agentLog))
	}
	// The first master's NCP leads; the others stand by.
	n.supervise(d.Masters[0].Job("ncp"), func(running bool) { n.ncpRunning, n.ncpConnected = running, running })
	d.Masters[0].Mount("/var/vcap/sys/log/ncp/ncp.stdout.log", logFile(n.ncpLog))
	for _, standby := range d.Masters[1:] {
		standby.Mount("/var/vcap/sys/log/ncp/ncp.stdout.log", hosts.Text("INFO nsx_ujo.ncp.election Not the leader; standing by\n"))
	}
	n.change(func() {})
	return n
}

func logFile(b *tailbuf.Buffer) hosts.File {
	return hosts.File{Read: func() ([]byte, error) { return []byte(b.String()), nil }}
}

func (n *NSX) supervise(job *bosh.Job, set func(running bool)) {
	job.Start = func(context.Context) error { n.change(func() { set(true) }); return nil }
	job.Stop = func(context.Context) error { n.change(func() { set(false) }); return nil }
}

// change alters the state, and passes on what follows from it.
func (n *NSX) change(alter func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	alter()
	overlay, ncp := Overlay{MTU: n.underlayMTU() - geneveOverhead}, n.ncpProblem()
	n.logEndpoint()
	note(n.ncpLog, "nsx_ujo.ncp", ncp, "Connected to NSX manager; cluster is in sync")
	for _, node := range n.nodes {
		var problem error
		switch {
		case !node.agentRunning:
			problem = errors.New("Failed to connect to nsx_node_agent: Connection refused") //nolint:staticcheck // The plugin's words.
		case !node.hasHyperbus || !node.hyperbusWell:
			note(node.agentLog, "nsx_ujo.agent", errors.New("hyperbus channel is down"), "")
			fallthrough
		case ncp != nil:
			// The agent never learns of the pod's port, so the plugin waits in vain.
			problem = errors.New("Failed to receive message header from nsx_node_agent") //nolint:staticcheck // As above.
		default:
			note(node.agentLog, "nsx_ujo.agent", nil, "hyperbus channel is up")
		}
		overlay.Sandbox = append(overlay.Sandbox, problem)
	}
	n.apply(overlay)
}

// logEndpoint writes the line of the library through which NCP calls the manager:
// https://opendev.org/x/vmware-nsxlib/src/branch/master/vmware_nsxlib/v3/cluster.py
func (n *NSX) logEndpoint() {
	state := "DOWN"
	switch {
	case !n.ncpRunning:
		n.endpointState = "INITIALIZED"
		return
	case n.ncpConnected:
		state = "UP"
	}
	if state != n.endpointState {
		change := fmt.Sprintf("Endpoint 'https://nsx-manager' changing from state '%s' to '%s'", n.endpointState, state)
		note(n.ncpLog, "vmware_nsxlib.v3.cluster", nil, change)
		n.endpointState = state
	}
}

func note(log *tailbuf.Buffer, module string, problem error, otherwise string) {
	level, message := "INFO", otherwise
	if problem != nil {
		level, message = "ERROR", problem.Error()
	}
	fmt.Fprintf(log, "%s %s %s %s\n", time.Now().UTC().Format(time.RFC3339), level, module, message)
}

func (n *NSX) overlayProfile() *uplinkProfile { return &n.profiles[1] }

func (n *NSX) underlayMTU() int { return min(n.overlayProfile().MTU, n.physicalMTU) }

// ncpProblem is why NCP cannot create a pod's logical port.
func (n *NSX) ncpProblem() error {
	_, _, overlap := n.overlappingPools()
	switch {
	case !n.ncpRunning:
		return errors.New("received SIGTERM, exiting")
	case !n.ncpConnected:
		return errors.New("failed to connect to NSX manager: connection reset by peer")
	case n.controlStatus != "STABLE":
		return errors.New("timed out waiting for a logical port to be realized")
	case overlap:
		return errors.New("failed to allocate a SNAT address: it is already in use")
	case strings.Contains(n.deployment.Settings().ExternalHostname, "_"):
		return errors.New("failed to watch the Kubernetes API: invalid server name")
	}
	return nil
}

func (n *NSX) overlappingPools() (a, b string, found bool) {
	for i, p := range n.pools {
		for _, q := range n.pools[:i] {
			for _, r := range p.ranges() {
				for _, s := range q.ranges() {
					if addr(r.Start).Compare(addr(s.End)) <= 0 && addr(s.Start).Compare(addr(r.End)) <= 0 {
						return min(p.ID, q.ID), max(p.ID, q.ID), true
					}
				}
			}
		}
	}
	return "", "", false
}

// addr is for text that has been validated.
func addr(s string) netip.Addr { return netip.MustParseAddr(s) }
