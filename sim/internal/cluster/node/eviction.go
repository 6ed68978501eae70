package node

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	"k8s.io/kubernetes/pkg/kubelet/eviction"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	"k8s.io/utils/clock"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// This file runs the kubelet's own eviction manager, on the sizes of the node's files and the containers' declared memory.

const (
	// PressureLasts is how long a node reports pressure after its cause is gone. A kubelet takes five minutes.
	PressureLasts = 500 * time.Millisecond
	// EvictionPeriod is the time between two looks at a node's resources. A kubelet takes ten seconds.
	EvictionPeriod = 250 * time.Millisecond
	// emptyLayer is what a container that has written nothing takes of the disk. As in production, that is over a request of 0.
	emptyLayer = 4 << 10
)

// evictions has no manager until something could make the node run short, so that an ordinary run pays nothing.
type evictions struct {
	mu       sync.Mutex
	manager  eviction.Manager
	admitter lifecycle.PodAdmitHandler
	stop     context.CancelFunc
}

// watchPressure starts the manager, unless it runs.
func (n *Node) watchPressure() {
	e := &n.evictions
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.manager != nil {
		return
	}
	var ctx context.Context
	ctx, e.stop = context.WithCancel(logr.NewContext(n.ctx, logr.FromSlogHandler(n.log.Handler())))
	config := eviction.Config{PressureTransitionPeriod: PressureLasts, Thresholds: n.settings.Load().thresholds}
	m := machine{n}
	e.manager, e.admitter = eviction.NewManager(m, config, m.killPod, m, m, n.events, n.reference(), hastyClock{}, true)
	e.manager.Start(ctx, m, m.activePods, func(*corev1.Pod) bool { return true }, EvictionPeriod)
}

// restartEvictions has the manager take new thresholds.
func (n *Node) restartEvictions() {
	e := &n.evictions
	e.mu.Lock()
	ran := e.manager != nil
	if ran {
		e.stop()
		e.manager, e.admitter = nil, nil
	}
	e.mu.Unlock()
	if ran || !maps.Equal(n.settings.Load().EvictionHard, eviction.DefaultEvictionHard) {
		n.watchPressure()
	}
}

func (n *Node) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.name, UID: types.UID(n.name)}
}

// pressure has the node's conditions that the manager decides.
func (n *Node) pressure() (memory, disk bool) {
	n.evictions.mu.Lock()
	manager := n.evictions.manager
	n.evictions.mu.Unlock()
	return manager != nil && manager.IsUnderMemoryPressure(), manager != nil && manager.IsUnderDiskPressure()
}

// mayBeEvicted reports whether a pod has a limit on its use of disk, or declares its use of memory.
func mayBeEvicted(spec *corev1.PodSpec) bool {
	for _, volume := range spec.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.SizeLimit != nil {
			return true
		}
	}
	for _, c := range spec.Containers {
		for _, variable := range c.Env {
			if variable.Name == fixture.MemoryVariable {
				return true
			}
		}
		if !c.Resources.Limits.StorageEphemeral().IsZero() {
			return true
		}
	}
	return false
}

// admit fails a new pod that a node under pressure does not take.
func (p *pod) admit(ctx context.Context) bool {
	n, spec := p.node, p.latest.Load()
	if !p.isCaptured() && mayBeEvicted(&spec.Spec) {
		n.watchPressure()
	}
	n.evictions.mu.Lock()
	admitter := n.evictions.admitter
	n.evictions.mu.Unlock()
	if admitter == nil || p.static != nil || ctx.Err() != nil {
		return true
	}
	result := admitter.Admit(ctx, &lifecycle.PodAdmitAttributes{Pod: spec})
	if !result.Admit {
		p.warn(result.Reason, result.Message)
		p.failure.Store(new(func(status *corev1.PodStatus) {
			status.Phase, status.Reason, status.Message = corev1.PodFailed, result.Reason, "Pod was rejected: "+result.Message
			status.InitContainerStatuses, status.ContainerStatuses = nil, nil
		}))
	}
	return result.Admit
}

// hastyClock shortens the manager's wait after each eviction.
type hastyClock struct{ clock.RealClock }

func (c hastyClock) NewTicker(time.Duration) clock.Ticker {
	return c.RealClock.NewTicker(EvictionPeriod / 5)
}

// machine is the node as the manager sees it. It has one disk, and no image or dead container takes any of it.
type machine struct{ *Node }

func (machine) HasDedicatedImageFs(context.Context) (bool, error)     { return false, nil }
func (machine) HasDedicatedContainerFs(context.Context) (bool, error) { return false, nil }
func (machine) DeleteUnusedImages(context.Context) error              { return nil }
func (machine) DeleteAllUnusedContainers(context.Context) error       { return nil }

func (m machine) activePods() (active []*corev1.Pod) {
	for _, p := range m.allPods() {
		if p.static == nil && !p.ended.Load() && p.failure.Load() == nil {
			active = append(active, p.latest.Load().DeepCopy())
		}
	}
	return active
}

// announce posts a change of pressure at once, so that the scheduler does not send an evicted pod's successor back.
func (m machine) announce() {
	if m.Connected() && m.outOfDate() {
		if err := m.report(); err != nil {
			m.log.Error("Error updating node status, will retry", "error", err)
		}
	}
}

func (m machine) killPod(victim *corev1.Pod, _ bool, _ *int64, describe func(*corev1.PodStatus)) error {
	m.announce()
	m.mu.Lock()
	p := m.pods[victim.UID]
	m.mu.Unlock()
	if p == nil {
		return nil
	}
	p.failure.Store(&describe)
	p.stop()
	time.AfterFunc(minimumGrace, p.killAll)
	select {
	case <-p.done:
	case <-time.After(2 * minimumGrace):
	}
	return nil
}

func (m machine) GetCPUAndMemoryStats(ctx context.Context) (*statsapi.Summary, error) {
	return m.Get(ctx, false)
}

// Get waits for a kubelet that is stopped.
func (m machine) Get(ctx context.Context, _ bool) (*statsapi.Summary, error) {
	for !m.kubeletRunning() {
		if !poll.Pause(ctx, retryDelay) {
			return nil, ctx.Err()
		}
	}
	m.announce()
	summary, inUse := &statsapi.Summary{}, int64(0)
	for _, p := range m.allPods() {
		stats := p.stats()
		summary.Pods = append(summary.Pods, stats)
		inUse += int64(*stats.Memory.WorkingSetBytes)
	}
	at, space := metav1.Now(), m.host.Load().Space()
	memory := &statsapi.MemoryStats{Time: at, WorkingSetBytes: amount(inUse), AvailableBytes: amount(m.size.Load().Memory().Value() - inUse)}
	disk := &statsapi.FsStats{Time: at, CapacityBytes: amount(space.Size()), AvailableBytes: amount(space.Size() - space.Used())}
	summary.Node = statsapi.NodeStats{
		Memory: memory, Fs: disk, Runtime: &statsapi.RuntimeStats{ImageFs: disk, ContainerFs: disk},
		SystemContainers: []statsapi.ContainerStats{{Name: statsapi.SystemContainerPods, Memory: memory}},
	}
	return summary, nil
}

func amount(bytes int64) *uint64 { return new(uint64(max(0, bytes))) }

func (p *pod) stats() statsapi.PodStats {
	stats := statsapi.PodStats{PodRef: statsapi.PodReference{UID: string(p.latest.Load().UID)}}
	var memory, disk int64
	for _, c := range p.allContainers() {
		inst := c.running()
		if inst == nil {
			continue
		}
		written := emptyLayer + inst.shell.Files.(containerFiles).Used()
		stats.Containers = append(stats.Containers, statsapi.ContainerStats{
			Name: c.name, Memory: &statsapi.MemoryStats{WorkingSetBytes: amount(inst.memory().Value())},
			Rootfs: &statsapi.FsStats{UsedBytes: amount(written)}, Logs: &statsapi.FsStats{UsedBytes: amount(0)},
		})
		memory += inst.memory().Value()
		disk += written
	}
	// The volumes are complete once a container runs.
	if len(stats.Containers) > 0 {
		for name, v := range p.volumes {
			if v.emptyDir != nil {
				used := v.emptyDir.Used()
				files := statsapi.FsStats{UsedBytes: amount(used)}
				stats.VolumeStats = append(stats.VolumeStats, statsapi.VolumeStats{Name: name, FsStats: files})
				disk += used
			}
		}
	}
	stats.Memory, stats.EphemeralStorage = &statsapi.MemoryStats{WorkingSetBytes: amount(memory)}, &statsapi.FsStats{UsedBytes: amount(disk)}
	return stats
}
