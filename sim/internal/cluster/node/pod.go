package node

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

// RestartDelay is how long a crashed container or a failed sandbox waits. It does not grow.
const RestartDelay = 500 * time.Millisecond

// pod is one pod's worker.
type pod struct {
	node       *Node
	latest     atomic.Pointer[corev1.Pod]
	woken      chan struct{}
	remove     context.CancelFunc
	containers []*container
	address    netip.Addr // guarded by node.mu

	// The rest belongs to the worker's goroutine.
	place     network.Place
	stop      context.CancelFunc
	processes sync.WaitGroup
	warned    string
}

func startPod(n *Node, spec *corev1.Pod) *pod {
	ctx, remove := context.WithCancel(n.ctx)
	p := &pod{node: n, woken: make(chan struct{}, 1), remove: remove}
	p.latest.Store(spec)
	for _, c := range spec.Spec.Containers {
		p.containers = append(p.containers, newContainer(p, c))
	}
	go func() {
		for {
			var retry <-chan time.Time
			if err := p.sync(ctx); err != nil {
				retry = time.After(RestartDelay)
			}
			select {
			case <-ctx.Done():
				return
			case <-p.woken:
			case <-retry:
			}
		}
	}()
	return p
}

func (p *pod) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *pod) sync(ctx context.Context) error {
	if !p.node.running() {
		return nil
	}
	spec := p.latest.Load()
	pods := p.node.Client.CoreV1().Pods(spec.Namespace)
	if spec.DeletionTimestamp != nil {
		if p.stop != nil {
			p.stop()
			p.processes.Wait()
		}
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(spec.UID))}
		return client.IgnoreNotFound(pods.Delete(ctx, spec.Name, now))
	}
	var startErr error
	if p.stop == nil {
		startErr = p.start(ctx, spec)
	}
	updated := spec.DeepCopy()
	p.describe(&updated.Status)
	if !equality.Semantic.DeepEqual(updated.Status, spec.Status) {
		if _, err := pods.UpdateStatus(ctx, updated, metav1.UpdateOptions{}); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return startErr
}

func (p *pod) start(ctx context.Context, spec *corev1.Pod) error {
	place, err := p.node.sandbox(p)
	if err != nil {
		p.warn(ctx, "FailedCreatePodSandBox", fmt.Sprintf("Failed to create pod sandbox: failed to setup network for sandbox: %v", err))
		return err
	}
	mounts, err := p.node.mount(ctx, spec, "")
	if err != nil {
		p.warn(ctx, "FailedMount", err.Error())
		return err
	}
	p.place = place
	ctx, p.stop = context.WithCancel(ctx)
	for _, c := range p.containers {
		p.processes.Go(func() { c.supervise(ctx, place, mounts) })
	}
	return nil
}

// warn posts an event, once for each new message.
func (p *pod) warn(ctx context.Context, reason, message string) {
	if p.warned == message {
		return
	}
	spec := p.latest.Load()
	p.node.log.Error(reason, "pod", spec.Namespace+"/"+spec.Name, "error", message)
	if _, err := p.node.Client.CoreV1().Events(spec.Namespace).Create(ctx, kube.Warning(spec, "Pod", "kubelet", reason, message), metav1.CreateOptions{}); err == nil {
		p.warned = message
	}
}

// describe brings a status in line with the containers.
func (p *pod) describe(status *corev1.PodStatus) {
	status.HostIP = IP(p.node.index).String()
	status.HostIPs = []corev1.HostIP{{IP: status.HostIP}}
	if p.place.IP.IsValid() {
		status.PodIP, status.PodIPs = p.place.IP.String(), []corev1.PodIP{{IP: p.place.IP.String()}}
	}
	if status.StartTime == nil {
		status.StartTime = new(now())
	}
	status.ContainerStatuses = nil
	ready, started, finished, failed := true, true, true, false
	for _, c := range p.containers {
		s := c.snapshot()
		status.ContainerStatuses = append(status.ContainerStatuses, s)
		ready = ready && s.Ready
		started = started && (s.State.Waiting == nil || s.LastTerminationState.Terminated != nil)
		finished = finished && s.State.Terminated != nil
		failed = failed || s.State.Terminated != nil && s.State.Terminated.ExitCode != 0
	}
	switch {
	case finished && failed:
		status.Phase = corev1.PodFailed
	case finished:
		status.Phase = corev1.PodSucceeded
	case started:
		status.Phase = corev1.PodRunning
	default:
		status.Phase = corev1.PodPending
	}
	setCondition(status, corev1.PodInitialized, true)
	setCondition(status, corev1.ContainersReady, ready)
	setCondition(status, corev1.PodReady, ready)
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
	} else if status.Conditions[i].Status != condition.Status {
		status.Conditions[i] = condition
	}
}

// now has the API's precision, so that a status read back equals the one written.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
