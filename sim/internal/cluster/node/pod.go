package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

// retryDelay is the longest wait before a failed mount, sandbox or status update is tried again.
const retryDelay = 500 * time.Millisecond

// quickStart is how long a new pod has to start a container before it is reported as ContainerCreating.
// Most need far less, which saves a write that every controller would have to look at.
const quickStart = 100 * time.Millisecond

// relistPeriod is how long a real kubelet can take to notice that a container has ended.
const relistPeriod = time.Second

// pod is one pod's worker. One goroutine keeps the API object up to date, and another takes the containers through their lifecycles.
type pod struct {
	node   *Node
	latest atomic.Pointer[corev1.Pod]
	// static is nil for a pod that comes from the API.
	static *staticPod
	// removed is set once the object is gone from the API.
	removed atomic.Bool
	// woken asks for a sync, and retry for another attempt at the sandbox.
	woken, retry chan struct{}
	began        metav1.Time
	// ended is set, and done is closed, once nothing runs or will run.
	ended atomic.Bool
	done  chan struct{}
	// failure gives the last status of a pod that the kubelet has evicted or rejected.
	failure atomic.Pointer[func(*corev1.PodStatus)]
	// volumes is complete before any container starts.
	volumes map[string]*volume
	warned  *utilcache.Expiring

	mu         sync.Mutex
	containers []*container
	place      network.Place
	dns        network.ResolvConf

	// The rest belongs to the goroutine that syncs.
	stop     context.CancelFunc
	lifetime context.Context
	overdue  bool
}

func startPod(n *Node, spec *corev1.Pod) *pod {
	p := newPod(n, spec)
	go p.syncLoop()
	return p
}

func newPod(n *Node, spec *corev1.Pod) *pod {
	p := &pod{
		node: n, woken: make(chan struct{}, 1), retry: make(chan struct{}, 1), began: now(),
		volumes: map[string]*volume{}, warned: utilcache.NewExpiring(), done: make(chan struct{}),
	}
	p.latest.Store(spec)
	for _, c := range spec.Spec.InitContainers {
		role := initRole
		if podutil.IsRestartableInitContainer(&c) {
			role = sidecarRole
		}
		p.containers = append(p.containers, newContainer(p, c.Name, role))
	}
	for _, c := range spec.Spec.Containers {
		p.containers = append(p.containers, newContainer(p, c.Name, mainRole))
	}
	p.lifetime, p.stop = context.WithCancel(n.ctx)
	return p
}

func (p *pod) wake() { signal(p.woken) }

func (p *pod) allContainers() []*container {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.containers)
}

func (p *pod) where() network.Place {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.place
}

func (p *pod) syncLoop() {
	begin := sync.OnceFunc(func() { go p.run(p.lifetime) })
	for starting := true; ; {
		var again <-chan time.Time
		if p.node.Connected() {
			p.applySpec()
			begin()
			if p.removed.Load() && p.ended.Load() {
				p.node.forget(p)
				return
			}
			if starting {
				starting, again = false, time.After(quickStart)
			} else if err := p.syncStatus(); err != nil {
				again = time.After(retryDelay)
			}
		}
		select {
		case <-p.node.ctx.Done():
			return
		case <-p.woken:
		case <-again:
		case <-p.deadline():
		}
	}
}

// deadline fires when activeDeadlineSeconds runs out, and is nil if that cannot happen any more.
func (p *pod) deadline() <-chan time.Time {
	limit := p.latest.Load().Spec.ActiveDeadlineSeconds
	if limit == nil || p.lifetime.Err() != nil {
		return nil
	}
	return time.After(max(retryDelay, time.Until(p.began.Add(time.Duration(*limit)*time.Second))))
}

// applySpec acts on what has changed in the pod's object.
func (p *pod) applySpec() {
	spec := p.latest.Load()
	limit := spec.Spec.ActiveDeadlineSeconds
	if limit != nil && !p.overdue && !p.ended.Load() && time.Since(p.began.Time) >= time.Duration(*limit)*time.Second {
		p.overdue = true
		p.event("", corev1.EventTypeNormal, "DeadlineExceeded", deadlineExceeded)
	}
	if p.overdue || p.ended.Load() || p.removed.Load() || spec.DeletionTimestamp != nil || podutil.IsPodTerminal(spec) {
		p.stop()
		if p.removed.Load() {
			time.AfterFunc(minimumGrace, p.killAll)
		}
		return
	}
	known := p.allContainers()
	for _, c := range known {
		c.restartIfChanged()
	}
	for _, wanted := range spec.Spec.EphemeralContainers {
		isNew := !slices.ContainsFunc(known, func(c *container) bool { return c.name == wanted.Name })
		if isNew && p.where().IP.IsValid() {
			c := newContainer(p, wanted.Name, ephemeralRole)
			p.mu.Lock()
			p.containers = append(p.containers, c)
			p.mu.Unlock()
			go c.supervise(p.lifetime)
		}
	}
}

func (p *pod) killAll() {
	for _, c := range p.allContainers() {
		c.kill(killed)
	}
}

// syncStatus brings the object's status up to date, and finishes a deletion once the containers have ended.
func (p *pod) syncStatus() error {
	if p.static != nil {
		signal(p.node.static.Load().due)
		return nil
	}
	spec, ended := p.latest.Load(), p.ended.Load()
	pods := p.node.Client.CoreV1().Pods(spec.Namespace)
	deleting := spec.DeletionTimestamp != nil
	if p.removed.Load() || deleting && !ended {
		return nil
	}
	// The last status of a deleted pod matters only if a finalizer, such as a Job's, keeps the object.
	if !podutil.IsPodTerminal(spec) && (!deleting || len(spec.Finalizers) > 0) {
		updated := spec.DeepCopy()
		p.describe(updated, ended)
		if p.isCaptured() && !ended && !podutil.IsContainersReadyConditionTrue(updated.Status) && time.Since(p.began.Time) < capturedStart {
			return errStarting
		}
		if !equality.Semantic.DeepEqual(updated.Status, spec.Status) {
			if _, err := pods.UpdateStatus(p.node.ctx, updated, metav1.UpdateOptions{}); err != nil {
				return client.IgnoreNotFound(err)
			}
		}
	}
	if !deleting {
		return nil
	}
	// kubectl 1.32 waits for ever if a deleted pod's successor takes its name before kubectl has begun to watch.
	// A real kubelet is too slow for that to happen, so this one must be too.
	if nameComesBack(spec) && !poll.Pause(p.node.ctx, relistPeriod) {
		return nil
	}
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(spec.UID))}
	return client.IgnoreNotFound(pods.Delete(p.node.ctx, spec.Name, atOnce))
}

// nameComesBack is true if the pod's controller will give its successor the same name.
func nameComesBack(spec *corev1.Pod) bool {
	owner := metav1.GetControllerOf(spec)
	return owner != nil && (owner.Kind == "StatefulSet" || spec.GenerateName == "")
}

// run is the pod's lifecycle: volumes, sandbox, init containers in order, and then the others together.
func (p *pod) run(ctx context.Context) {
	defer p.wake()
	defer close(p.done)
	defer p.ended.Store(true)
	defer p.unmount()
	if !p.admit(ctx) {
		return
	}
	for _, sentence := range fixture.IgnoredInPod(&p.latest.Load().Spec) {
		if p.static == nil || p.static.native == nil {
			p.node.NotModelled(sentence)
		}
	}
	if !p.keepTrying(ctx, "FailedMount", p.mount) {
		return
	}
	var release func()
	ok := p.keepTrying(ctx, "FailedCreatePodSandBox", func(context.Context) error {
		var err error
		if release, err = p.createSandbox(); err != nil {
			//nolint:staticcheck // An event.
			return fmt.Errorf("Failed to create pod sandbox: %w", err)
		}
		return nil
	})
	if !ok {
		return
	}
	defer release()

	// Sidecars outlive the other containers, even when the pod is being deleted.
	sidecarCtx, stopSidecars := context.WithCancel(p.node.ctx)
	var sidecars, mains sync.WaitGroup
	defer sidecars.Wait()
	defer stopSidecars()
	for _, c := range p.allContainers() {
		switch c.role {
		case initRole:
			if !c.supervise(ctx) {
				return
			}
		case sidecarRole:
			sidecars.Go(func() { c.supervise(sidecarCtx) })
			select {
			case <-c.started:
			case <-ctx.Done():
				return
			}
		case mainRole:
			mains.Go(func() { c.supervise(ctx) })
		}
	}
	mains.Wait()
}

// keepTrying repeats a step until it works or ctx ends.
func (p *pod) keepTrying(ctx context.Context, reason string, step func(context.Context) error) bool {
	for delay := 25 * time.Millisecond; ctx.Err() == nil; delay = min(2*delay, retryDelay) {
		if p.node.Connected() {
			err := step(ctx)
			if err == nil {
				return true
			}
			// A pod here can be quicker than the controller that gives a new namespace its kube-root-ca.crt.
			early := reason == "FailedMount" && delay < retryDelay
			if !early && ctx.Err() == nil && !errors.Is(err, errAttaching) {
				p.warn(reason, err.Error())
			}
		}
		select {
		case <-ctx.Done():
		case <-p.retry:
		case <-time.After(delay):
		}
	}
	return false
}
