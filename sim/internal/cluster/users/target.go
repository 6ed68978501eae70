package users

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// target is one port of a Service.
//
// A proxy learns of a change a moment late, and how late depends on the machine's load. So each caller tries the pods that the Service
// selects at this moment, as a proxy that was never late would. The Service's own address is a route of its own.
type target struct {
	servicePort
	users    *Users
	protocol corev1.Protocol
	// firstTargetPort is where the Service led when it was first called.
	firstTargetPort intstr.IntOrString
	routes          []*route
	address         *route
	// listeners has what has accepted a call.
	listeners map[listener]bool
	names     nameServers
}

type route struct {
	wire.Route
	answering bool
	gap       *wire.Gap
	// endpoints are the last that it had.
	endpoints []endpoint
}

type endpoint struct {
	address netip.AddrPort
	// pod is nil for a Service that has no selector.
	pod *pod
}

// listener is a port, with the programs of its pod if all are relapse's own.
type listener struct {
	programs string
	port     uint16
}

func isDNS(service *corev1.Service) bool { return service.Spec.ClusterIP == fixture.DNSIP }

func isAPIServer(service *corev1.Service) bool {
	return service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes"
}

// isCalled leaves out the ways to a name server that no pod's resolver takes, and the protocols that have no handshake.
func isCalled(service *corev1.Service, port corev1.ServicePort) bool {
	if port.Port == dnsPort {
		return isDNS(service) && port.Protocol == corev1.ProtocolUDP
	}
	return port.Protocol == corev1.ProtocolTCP
}

func newTarget(u *Users, key servicePort, port corev1.ServicePort) *target {
	outside := wire.Route{Namespace: key.Namespace, Service: key.Name, Port: key.port}
	return &target{
		servicePort: key, users: u, protocol: port.Protocol, firstTargetPort: port.TargetPort,
		routes: []*route{{Route: outside}}, address: &route{Route: outside}, listeners: map[listener]bool{}, names: nameServers{},
	}
}

func (t *target) addCallers(callers []wire.Workload) {
	for _, caller := range callers {
		if !slices.ContainsFunc(t.routes, func(r *route) bool { return r.Caller == caller }) {
			added := &route{Route: t.address.Route}
			added.Caller = caller
			t.routes = append(t.routes, added)
		}
	}
}

// attempt is a target's Service as it is for one round of calls.
type attempt struct {
	*target
	service *corev1.Service
	spec    corev1.ServicePort
	// clusterIP is not valid for a headless Service.
	clusterIP netip.AddrPort
}

func (t *target) call(service *corev1.Service, routes []*route, inOrder bool) {
	a, exists := t.attempt(service)
	if !exists {
		for _, r := range routes {
			t.users.note(r, wire.NoService, nil)
		}
		t.users.note(t.address, wire.NotCalled, nil)
		return
	}
	t.names.forgetFailures()
	endpoints := a.endpoints(t.users.podsIn(t.Namespace))
	addressTried := false
	// Each list may wait for an API server that hangs.
	listed := map[string][]*pod{}
	latest := func(namespace string) []*pod {
		if _, known := listed[namespace]; !known {
			listed[namespace] = t.users.latest(namespace)
		}
		return listed[namespace]
	}
	for _, r := range routes {
		tried := endpoints
		failure, through := a.try(r, tried, t.users.podsIn)
		// The kubelet may have stopped a pod whose successor the view does not have yet.
		mayBeStale := failure == wire.Refused || failure == wire.Dropped || failure == wire.Deselected || failure == wire.NoEndpoint && !inOrder
		if r.answering && mayBeStale {
			tried = a.endpoints(latest(t.Namespace))
			failure, through = a.try(r, tried, latest)
		}
		t.users.note(r, failure, tried)
		if failure == wire.Answered && !addressTried {
			addressTried = true
			t.users.note(t.address, a.tryAddress(through, tried), tried)
		}
	}
}

func (t *target) attempt(service *corev1.Service) (a attempt, exists bool) {
	if service == nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return a, false
	}
	i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == t.port && port.Protocol == t.protocol })
	if i < 0 {
		return a, false
	}
	ip, _ := netip.ParseAddr(service.Spec.ClusterIP) // A headless Service has none.
	return attempt{target: t, service: service, spec: service.Spec.Ports[i], clusterIP: netip.AddrPortFrom(ip, uint16(t.port))}, true
}

// latest falls back on the view while the API server is down, when no kubelet learns anything either.
func (u *Users) latest(namespace string) (pods []*pod) {
	objects, err := u.config.LatestPods(u.ctx, namespace)
	if err != nil {
		return u.podsIn(namespace)
	}
	for _, object := range objects {
		pods = append(pods, digest(object, false))
	}
	return pods
}

func (a attempt) endpoints(pods []*pod) (endpoints []endpoint) {
	if len(a.service.Spec.Selector) == 0 {
		for _, address := range a.published() {
			if a.users.config.PodNetwork.Contains(address.Addr()) || isAPIServer(a.service) {
				endpoints = append(endpoints, endpoint{address: address})
			}
		}
		return endpoints
	}
	selector := labels.ValidatedSetSelector(a.service.Spec.Selector)
	for _, p := range pods {
		if p.ip.IsValid() && (p.Serving || a.service.Spec.PublishNotReadyAddresses) && selector.Matches(labels.Set(p.Labels)) {
			port, _ := a.targetPort(p)
			endpoints = append(endpoints, endpoint{netip.AddrPortFrom(p.ip, port), p})
		}
	}
	return endpoints
}

// published are the ready addresses in the Service's EndpointSlices.
func (a attempt) published() (addresses []netip.AddrPort) {
	for _, slice := range a.users.slicesOf(a.NamespacedName) {
		if slice != nil {
			addresses = append(addresses, kube.ReadyEndpoints(slice, a.spec.Name)...)
		}
	}
	return addresses
}

// targetPort is 0 if the Service names a port that the pod does not have.
func (a attempt) targetPort(p *pod) (number uint16, declared bool) {
	wanted := a.spec.TargetPort
	for _, container := range slices.Concat(p.spec.Containers, p.spec.InitContainers) {
		for _, port := range container.Ports {
			if port.Protocol == a.protocol && (wanted == intstr.FromString(port.Name) || wanted == intstr.FromInt32(port.ContainerPort)) {
				return uint16(port.ContainerPort), true
			}
		}
	}
	return uint16(wanted.IntVal), false
}

// try succeeds if any of the caller's pods gets an answer from any endpoint. It returns the call that did.
func (a attempt) try(r *route, endpoints []endpoint, podsIn func(namespace string) []*pod) (wire.Failure, Call) {
	if len(endpoints) == 0 {
		return a.whyNone(r, podsIn(a.Namespace)), Call{}
	}
	call := Call{Service: a.clusterIP, Protocol: a.protocol}
	if r.Caller == (wire.Workload{}) {
		return a.tryEach(call, endpoints)
	}
	failure := wire.NotCalled
	for _, p := range podsIn(r.Caller.Namespace) {
		if p.Workload != r.Caller || !p.ip.IsValid() {
			continue
		}
		call.Node, call.From = p.Node, p.ip
		outcome, through := a.tryEach(call, endpoints)
		if outcome == wire.Answered {
			return outcome, through
		}
		if outcome != wire.NotCalled {
			failure = outcome
		}
	}
	return failure, Call{}
}

func (a attempt) whyNone(r *route, pods []*pod) wire.Failure {
	if len(a.service.Spec.Selector) == 0 {
		return wire.Deselected
	}
	for _, e := range r.endpoints {
		if e.pod != nil && slices.ContainsFunc(pods, func(p *pod) bool { return p.UID == e.pod.UID && p.Serving }) {
			return wire.Deselected
		}
	}
	return wire.NoEndpoint
}

// tryEach returns a call with no address to go to if the way was open, and nobody listened.
func (a attempt) tryEach(call Call, endpoints []endpoint) (wire.Failure, Call) {
	failure, open := wire.Denied, false
	for _, e := range endpoints {
		call.To = e.address
		outcome := a.users.config.Call(a.users.ctx, call)
		if outcome == wire.Answered && a.port == dnsPort && e.pod != nil {
			outcome = a.names.ask(a.users, e)
		}
		if outcome == wire.Answered {
			a.listeners[listenerAt(e)] = true
			return outcome, call
		}
		open = open || outcome == wire.Refused && a.needNotListen(e)
		if outcome != wire.Denied {
			failure = outcome
		}
	}
	if open {
		return wire.Answered, Call{}
	}
	return failure, Call{}
}

// needNotListen reports whether an open way to an endpoint is all that can be asked.
func (a attempt) needNotListen(e endpoint) bool {
	if len(a.listeners) > 0 {
		// With no probe, a pod is ready before its program listens. How long one of relapse's own takes says nothing of production.
		own := listenerAt(e)
		return own.programs != "" && a.listeners[own]
	}
	// Nothing has ever listened, as behind an image that only idles.
	if e.pod == nil {
		return true
	}
	port, declared := a.targetPort(e.pod)
	return declared || port != 0 && a.spec.TargetPort == a.firstTargetPort
}

func listenerAt(e endpoint) listener {
	l := listener{port: e.address.Port()}
	if e.pod == nil {
		return l
	}
	var programs []string
	for _, container := range e.pod.spec.Containers {
		if !strings.HasPrefix(container.Image, fixture.Registry) || container.Image == fixture.ShellImage {
			return l
		}
		programs = append(append(programs, fixture.ImageName(container.Image)), container.Args...)
	}
	l.programs = strings.Join(programs, " ")
	return l
}

// tryAddress repeats a call that a pod has answered, through the Service's own address.
func (a attempt) tryAddress(call Call, endpoints []endpoint) wire.Failure {
	published := a.published()
	if !slices.ContainsFunc(endpoints, func(e endpoint) bool { return slices.Contains(published, e.address) }) {
		return wire.Unrouted
	}
	if !call.To.IsValid() || !a.clusterIP.IsValid() {
		return wire.Answered
	}
	call.To = a.clusterIP
	outcome := a.users.config.Call(a.users.ctx, call)
	if outcome == wire.Answered || outcome == wire.NotCalled {
		return outcome
	}
	return wire.Unrouted
}
