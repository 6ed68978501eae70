package wire

import (
	"fmt"
	"reflect"
	"strconv"

	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// Needs are the parts of the platform beyond etcd, the control plane and one node. Each is a switch or a number.
type Needs struct {
	// Workers is how many more nodes there are, up to 9.
	Workers int `json:"workers,omitempty"`
	// VCenter adds vcsim, and the hosts vcenter and supervisor.
	VCenter bool `json:"vcenter,omitempty"`
	// ControlPlanes is how many control-plane nodes kubeadm has, each with its etcd member. It is 1 by default, or 3.
	ControlPlanes int `json:"controlPlanes,omitempty" jsonschema:"enum=1,enum=3"`
	// ThreeMembers asks only for etcd's three members, wherever the backend has them. The steps of a scenario file set it.
	ThreeMembers bool `jsonschema:"-"`
	// BOSH makes the distribution tkgi, whose hosts are director, master/0 to master/2 and worker/N. Without it, that is kubeadm.
	BOSH bool `json:"bosh,omitempty"`
	// NSX adds a manager, ESXi hosts, BOSH and cluster DNS. It needs a worker.
	NSX bool `json:"nsx,omitempty"`
	// AddonWorker is the worker on which the add-ons errand puts cluster DNS. A scenario file cannot set it.
	AddonWorker int `jsonschema:"-"`
	// LeaderElection has controller-manager and the scheduler hold leases, and restart when they lose them.
	LeaderElection bool `json:"leaderElection,omitempty"`
	// EtcdQuota is the size at which etcd raises NOSPACE, such as 16Mi.
	EtcdQuota strictyaml.Size `json:"etcdQuota,omitempty"`
	// Kubernetes is the oldest release on which the incident can happen, such as 1.34.
	Kubernetes Minor `json:"kubernetes,omitempty"`
	// SmallAPIServer gives the API server 14 seats in place of 600, so that a few slow requests can take them all.
	SmallAPIServer bool `json:"smallAPIServer,omitempty"`
	// RealNodes refuses the embedded backend, whose nodes are simulated.
	RealNodes bool `json:"realNodes,omitempty"`
	// SimulatedNodes ends a run on kind at once, as not-modelled. Say in the notes why the incident cannot happen on real nodes.
	SimulatedNodes bool `json:"simulatedNodes,omitempty"`
}

// KindLacks says why kind cannot give a platform its true shape. It is empty if kind can.
func (n Needs) KindLacks() string {
	switch {
	case n.SimulatedNodes:
		return "the incident needs simulated nodes, and kind's are real"
	case n.Distribution() == site.Kubeadm && n.ControlPlanes > 1:
		return fmt.Sprintf("the incident needs %d control-plane nodes with etcd on each, and on kind etcd is outside the nodes", n.ControlPlanes)
	}
	return ""
}

// FewRequests is what a SmallAPIServer has for both --max-requests-inflight and --max-mutating-requests-inflight.
// With fewer, an idle priority level lends its last seat, and its next request waits up to ten seconds to get one back.
const FewRequests = "7"

// ControlPlaneName names the control-plane node that has the etcd member with this index, and its host.
func ControlPlaneName(member int) string {
	if member == 0 {
		return "control-plane"
	}
	return "control-plane-" + strconv.Itoa(member)
}

// Distribution is that of a platform with these needs.
func (n Needs) Distribution() site.Distribution {
	if n.BOSH || n.NSX {
		return site.TKGI
	}
	return site.Kubeadm
}

// MemberHost is the published name of the host that has the etcd member with this index.
func (n Needs) MemberHost(member int) string {
	if n.Distribution() == site.TKGI {
		return "master/" + strconv.Itoa(member)
	}
	return ControlPlaneName(member)
}

// With is what serves both: every switch that either sets, and the greater of each number.
func (n Needs) With(other Needs) Needs {
	both, more := reflect.ValueOf(&n).Elem(), reflect.ValueOf(other)
	for i := range both.NumField() {
		if field := both.Field(i); field.Kind() == reflect.Bool {
			field.SetBool(field.Bool() || more.Field(i).Bool())
		} else {
			field.SetInt(max(field.Int(), more.Field(i).Int()))
		}
	}
	return n
}
