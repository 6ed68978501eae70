package users

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// view is the cluster as of the last event that was handled. An informer's own cache runs ahead of that, and would skip short states.
type view struct {
	synced []cache.DoneChecker
	// lastingChanges counts the changes of pods that are meant to stay.
	lastingChanges atomic.Int64

	mu       sync.Mutex
	services map[types.NamespacedName]*corev1.Service
	// slices are by Service and name. One that was deleted stays as nil.
	slices map[types.NamespacedName]map[string]*discoveryv1.EndpointSlice
	// pods are by namespace. A list is replaced and never changed, so a reader can keep it.
	pods map[string][]*pod
	log  []wire.PodState
}

func newView() *view {
	return &view{
		services: map[types.NamespacedName]*corev1.Service{}, pods: map[string][]*pod{},
		slices: map[types.NamespacedName]map[string]*discoveryv1.EndpointSlice{},
	}
}

type pod struct {
	wire.PodState
	spec *corev1.PodSpec
	// ip is valid while the pod runs and is not being deleted.
	ip netip.Addr
}

func digest(p *corev1.Pod, gone bool) *pod {
	state := wire.PodState{
		UID: p.UID, Name: p.Name, Node: p.Spec.NodeName, Labels: p.Labels, Deleted: gone || p.DeletionTimestamp != nil,
		Priority: ptr.Deref(p.Spec.Priority, 0), PriorityClass: p.Spec.PriorityClassName,
	}
	state.Workload, state.LongLived = wire.WorkloadOf(p)
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		state.Owner = owner.UID
	}
	// The node controller takes Ready from the pods of a kubelet that is away. They go on serving, and in production it waits 50 s.
	containersReady := podutil.IsContainersReadyConditionTrue(p.Status) && len(p.Spec.ReadinessGates) == 0
	state.Serving = !state.Deleted && (podutil.IsPodReady(p) || containersReady)
	for _, container := range p.Status.ContainerStatuses {
		state.Restarts += container.RestartCount
	}
	if _, target := podutil.GetPodCondition(&p.Status, corev1.DisruptionTarget); target != nil && target.Status == corev1.ConditionTrue {
		state.Disruption = target.Reason
	}
	digested := &pod{PodState: state, spec: &p.Spec}
	if p.Status.Phase == corev1.PodRunning && !state.Deleted {
		digested.ip, _ = netip.ParseAddr(p.Status.PodIP) // A pod with no address can neither call nor be called.
	}
	return digested
}

// Follow takes the cluster from a factory that has not been started yet.
func (u *Users) Follow(factory informers.SharedInformerFactory) error {
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		factory.Core().V1().Pods().Informer():                kube.OnChange(u.setPod),
		factory.Core().V1().Services().Informer():            kube.OnChange(u.setService),
		factory.Discovery().V1().EndpointSlices().Informer(): kube.OnChange(u.setSlice),
	} {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return fmt.Errorf("follow the cluster for its users: %w", err)
		}
		u.synced = append(u.synced, registration.HasSyncedChecker())
	}
	return nil
}

func (v *view) awaitSync(ctx context.Context) error {
	for _, synced := range v.synced {
		select {
		case <-synced.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (u *Users) setPod(object *corev1.Pod, gone bool) {
	if states := u.storePod(digest(object, gone), gone); len(states) > 0 {
		u.changed(change{namespace: object.Namespace, pods: states, inOrder: true})
	}
}

// storePod returns the pod's states before and after, unless nothing that matters has changed.
func (v *view) storePod(now *pod, gone bool) (states []*pod) {
	v.mu.Lock()
	defer v.mu.Unlock()
	pods := slices.Clone(v.pods[now.Workload.Namespace])
	now.Since = time.Now()
	if i := slices.IndexFunc(pods, func(p *pod) bool { return p.UID == now.UID }); i >= 0 {
		was := pods[i]
		now.At, now.Since = was.At, was.Since
		if !gone && was.ip == now.ip && reflect.DeepEqual(was.PodState, now.PodState) {
			return nil
		}
		states, pods = []*pod{was}, slices.Delete(pods, i, i+1)
	}
	now.At = time.Now()
	if !gone {
		pods = append(pods, now)
	}
	v.pods[now.Workload.Namespace] = pods
	v.log = append(v.log, now.PodState)
	if now.LongLived {
		v.lastingChanges.Add(1)
	}
	return append(states, now)
}

func (u *Users) setService(service *corev1.Service, gone bool) {
	key := types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
	u.mu.Lock()
	u.services[key] = service
	if gone {
		delete(u.services, key)
	}
	u.mu.Unlock()
	u.changed(change{namespace: key.Namespace, service: key.Name})
}

func (u *Users) setSlice(slice *discoveryv1.EndpointSlice, gone bool) {
	key := types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	u.mu.Lock()
	if u.slices[key] == nil {
		u.slices[key] = map[string]*discoveryv1.EndpointSlice{}
	}
	u.slices[key][slice.Name] = slice
	if gone {
		u.slices[key][slice.Name] = nil
	}
	u.mu.Unlock()
	u.changed(change{namespace: key.Namespace, service: key.Name})
}

func (v *view) service(key types.NamespacedName) *corev1.Service {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.services[key]
}

func (v *view) allServices() []*corev1.Service {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Values(v.services))
}

func (v *view) slicesOf(service types.NamespacedName) map[string]*discoveryv1.EndpointSlice {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.slices[service])
}

func (v *view) podsIn(namespace string) []*pod {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pods[namespace]
}

// workloads are those that have a running pod which is meant to stay.
func (v *view) workloads() map[wire.Workload]bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	all := map[wire.Workload]bool{}
	for _, pods := range v.pods {
		for _, p := range pods {
			if p.LongLived && p.ip.IsValid() {
				all[p.Workload] = true
			}
		}
	}
	return all
}

func (v *view) history() []wire.PodState {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clip(v.log)
}
