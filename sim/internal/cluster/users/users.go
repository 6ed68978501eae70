// Package users calls the cluster's Services as their users would, and keeps the gaps. It is the same on both backends.
//
// Its calls come from the pods that are there, so it is no object that a remediation could see or delete.
package users

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Call is one attempt to connect. It ends with the handshake, so the program that is called sees nothing of it.
type Call struct {
	// Node and From are the caller's. Both are empty for a client that is no pod.
	Node string
	From netip.Addr
	// Service is the address that the caller knows, and To the one that is to be tried.
	Service, To netip.AddrPort
	Protocol    corev1.Protocol
}

// Config is what a backend provides.
type Config struct {
	Call func(context.Context, Call) wire.Failure
	// Query connects from a node to the name server at To, and returns what Resolve does.
	Query func(context.Context, Call) wire.Failure
	// LatestPods are a namespace's pods, as new as any that a kubelet has acted on.
	LatestPods func(ctx context.Context, namespace string) ([]*corev1.Pod, error)
	// PodNetwork has the addresses that can be called.
	PodNetwork netip.Prefix
	// Period is set for a network whose calls take time, and which changes unannounced. All calls are then made in the background,
	// at least that often. Without it, each change waits for the calls that it concerns, and so no gap is too short to be seen.
	Period time.Duration
}

// Users follows one cluster.
type Users struct {
	config Config
	*view
	// ctx ends with the platform.
	ctx context.Context
	// due asks for a round in the background.
	due chan struct{}

	// calling is held for a round of calls, and guards the targets.
	calling sync.Mutex
	targets map[servicePort]*target

	gapsMu sync.Mutex
	gaps   []*wire.Gap
}

type servicePort struct {
	types.NamespacedName
	port int32
}

// New calls nothing until CallServices has been asked once.
func New(ctx context.Context, config Config) *Users {
	u := &Users{config: config, view: newView(), ctx: ctx, due: make(chan struct{}, 1), targets: map[servicePort]*target{}}
	if config.Period > 0 {
		go u.callInBackground()
	}
	return u
}

func (u *Users) callInBackground() {
	for {
		select {
		case <-u.ctx.Done():
			return
		case <-u.due:
		case <-time.After(u.config.Period):
		}
		u.round(change{})
	}
}

// CallServices adds the routes of whatever is new, and calls them all.
func (u *Users) CallServices(ctx context.Context) (wire.Availability, error) {
	if err := u.awaitSync(ctx); err != nil {
		return wire.Availability{}, fmt.Errorf("read the cluster's pods and Services: %w", err)
	}
	u.addRoutes()
	u.round(change{})
	u.gapsMu.Lock()
	defer u.gapsMu.Unlock()
	seen := wire.Availability{Pods: u.history()}
	for _, gap := range u.gaps {
		seen.Gaps = append(seen.Gaps, *gap)
	}
	return seen, nil
}

// Pulse calls nothing.
func (u *Users) Pulse() wire.Pulse {
	u.gapsMu.Lock()
	defer u.gapsMu.Unlock()
	down := map[types.NamespacedName]bool{}
	for _, gap := range u.gaps {
		if gap.Ended.IsZero() && gap.Last != wire.Unrouted && gap.Last != wire.NoService {
			down[types.NamespacedName{Namespace: gap.Namespace, Name: gap.Service}] = true
		}
	}
	return wire.Pulse{Changes: len(u.gaps) + int(u.lastingChanges.Load()), Down: len(down)}
}

// change says which routes may be different now. The zero value stands for all, and each field that is set narrows them down.
type change struct {
	namespace, service string
	// pods are the states of one pod, before and after.
	pods []*pod
	// inOrder is true if the view of the pods is exactly that of the moment of the change.
	inOrder bool
}

func (c change) concernsService(service *corev1.Service, key servicePort) bool {
	if c.namespace != "" && c.namespace != key.Namespace || c.service != "" && c.service != key.Name {
		return false
	}
	if len(c.pods) == 0 || service == nil || len(service.Spec.Selector) == 0 {
		return true
	}
	selector := labels.ValidatedSetSelector(service.Spec.Selector)
	return slices.ContainsFunc(c.pods, func(p *pod) bool { return selector.Matches(labels.Set(p.Labels)) })
}

func (c change) concernsCaller(caller wire.Workload) bool {
	return c.service == "" && c.namespace == caller.Namespace && (len(c.pods) == 0 || c.pods[0].Workload == caller)
}

// NetworkChanged is told of a change to what gets through: at a pod if there is one, else in a namespace if there is one.
func (u *Users) NetworkChanged(namespace string, at *corev1.Pod) {
	if at != nil {
		// The Services that a change of labels takes the pod from are called when the view learns of it.
		u.changed(change{namespace: at.Namespace, pods: []*pod{digest(at, false)}})
		return
	}
	u.changed(change{namespace: namespace})
}

func (u *Users) changed(c change) {
	if u.config.Period == 0 {
		u.round(c)
		return
	}
	select {
	case u.due <- struct{}{}:
	default:
	}
}

func (u *Users) round(c change) {
	u.calling.Lock()
	defer u.calling.Unlock()
	var all sync.WaitGroup
	for key, t := range u.targets {
		service := u.service(key.NamespacedName)
		routes := t.routes
		if !c.concernsService(service, key) {
			routes = nil
			for _, r := range t.routes {
				if c.concernsCaller(r.Caller) {
					routes = append(routes, r)
				}
			}
		}
		if len(routes) > 0 {
			all.Go(func() { t.call(service, routes, c.inOrder) })
		}
	}
	all.Wait()
}

// mostCallers is how many workloads call a Service from its own namespace, and how many from others.
// It keeps the number of routes in proportion to the size of the cluster.
const mostCallers = 6

func (u *Users) addRoutes() {
	u.calling.Lock()
	defer u.calling.Unlock()
	workloads := slices.SortedFunc(maps.Keys(u.workloads()), compareWorkloads)
	for _, service := range u.allServices() {
		for _, port := range service.Spec.Ports {
			if !isCalled(service, port) {
				continue
			}
			key := servicePort{types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, port.Port}
			if u.targets[key] == nil {
				u.targets[key] = newTarget(u, key, port)
			}
			u.targets[key].addCallers(callersOf(service, workloads))
		}
	}
}

func compareWorkloads(a, b wire.Workload) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource))
}

// callersOf takes the workloads that follow a Service in their order. Every workload calls DNS and the API server.
func callersOf(service *corev1.Service, workloads []wire.Workload) (callers []wire.Workload) {
	if isDNS(service) || isAPIServer(service) {
		return workloads
	}
	start, _ := slices.BinarySearchFunc(workloads, wire.Workload{Namespace: service.Namespace, Name: service.Name}, compareWorkloads)
	var neighbours, outsiders int
	for i := range workloads {
		workload, count := workloads[(start+i)%len(workloads)], &outsiders
		if workload.Namespace == service.Namespace {
			count = &neighbours
		}
		if *count < mostCallers {
			*count++
			callers = append(callers, workload)
		}
	}
	return callers
}

// note opens or closes a route's gap.
func (u *Users) note(r *route, failure wire.Failure, endpoints []endpoint) {
	u.gapsMu.Lock()
	defer u.gapsMu.Unlock()
	if len(endpoints) > 0 {
		r.endpoints = endpoints
	}
	switch {
	case failure == wire.Answered || failure == wire.NotCalled:
		if r.gap != nil {
			r.gap.Ended, r.gap = time.Now(), nil
		}
	case r.answering:
		r.gap = &wire.Gap{Route: r.Route, Began: time.Now(), Failure: failure}
		for _, e := range r.endpoints {
			if e.pod != nil {
				r.gap.Pods = append(r.gap.Pods, e.pod.UID)
			}
		}
		r.gap.Slices = slices.Sorted(maps.Keys(u.slicesOf(types.NamespacedName{Namespace: r.Namespace, Name: r.Service})))
		u.gaps = append(u.gaps, r.gap)
	}
	if r.gap != nil {
		r.gap.Last = failure
	}
	r.answering = failure == wire.Answered
}
