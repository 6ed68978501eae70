package node

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// ManifestDir is the kubelet's staticPodPath.
const ManifestDir = "/etc/kubernetes/manifests"

// staticPods are the pods that a kubelet runs from its host's manifests, with or without an API server.
type staticPods struct {
	node    *Node
	host    *disk.Disk
	natives native.Finder
	// due asks for the mirror pods to be brought up to date.
	due chan struct{}
	// booted is false while the pods are those that the cluster was made with, whose events would have expired long ago.
	booted atomic.Bool
	// reading orders the passes over the manifests.
	reading sync.Mutex

	mu      sync.Mutex
	pods    map[types.NamespacedName]*pod
	mirrors map[types.NamespacedName]*corev1.Pod
}

// staticPod is what a pod has if it comes from a manifest.
type staticPod struct {
	// declared is the pod as its mirror shows it.
	declared *corev1.Pod
	// native is the first container's program, if that is a real one.
	native *native.Program
}

// RunStaticPods has the kubelet run the manifests on a host's disk. It returns once each of them has a mirror pod that is ready.
func (n *Node) RunStaticPods(ctx context.Context, host *disk.Disk, natives native.Finder) error {
	s := &staticPods{
		node: n, host: host, natives: natives, due: make(chan struct{}, 1),
		pods: map[types.NamespacedName]*pod{}, mirrors: map[types.NamespacedName]*corev1.Pod{},
	}
	n.static.Store(s)
	n.ReadManifests()
	for _, p := range s.running() {
		for slices.ContainsFunc(p.allContainers(), func(c *container) bool { return !c.snapshot().Ready }) {
			select {
			case <-s.due:
			case <-ctx.Done():
				return fmt.Errorf("wait for %s: %w", p.latest.Load().Name, ctx.Err())
			}
		}
	}
	err := poll.Until(ctx, s.syncMirrors)
	s.booted.Store(true)
	go s.keepMirrors()
	return err
}

// ReadManifests stops each static pod whose manifest has changed or is gone, and then starts the new ones.
func (n *Node) ReadManifests() {
	s := n.static.Load()
	if s == nil || !n.kubeletRunning() {
		return
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	wanted := s.readFolder()
	for key, p := range s.running() {
		if wanted[key] != nil && wanted[key].UID == p.latest.Load().UID {
			delete(wanted, key)
		} else {
			s.remove(key, p)
		}
	}
	for key, declared := range wanted {
		s.add(key, declared)
	}
	signal(s.due)
}

// StopStaticPod ends the pod that has a container of this name, until the manifests are next read.
func (n *Node) StopStaticPod(container string) {
	s := n.static.Load()
	s.reading.Lock()
	defer s.reading.Unlock()
	for key, p := range s.running() {
		if p.static.declared.Spec.Containers[0].Name == container {
			s.remove(key, p)
		}
	}
}

// readFolder takes every file but the hidden ones for a manifest, as a kubelet does.
func (s *staticPods) readFolder() map[types.NamespacedName]*corev1.Pod {
	files, wanted := s.host.As(wire.Writer{}), map[types.NamespacedName]*corev1.Pod{}
	entries, _ := files.ReadDir(ManifestDir) // A missing folder has no manifests.
	for _, entry := range entries {
		name := path.Join(ManifestDir, entry.Name())
		data, err := files.ReadFile(name)
		if err != nil || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		declared, err := decodeManifest(data, s.node.name)
		if err != nil {
			s.node.log.Error("Could not process manifest file", "err", err, "path", name)
			continue
		}
		switch first := wanted[keyOf(declared)]; {
		case first == nil:
			wanted[keyOf(declared)] = declared
		case first.UID != declared.UID:
			s.node.NotModelled("which of two manifests of one pod a kubelet runs is not modelled: it ignored " + name)
		}
	}
	return wanted
}

func keyOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// decodeManifest gives the pod a UID that follows from its content, so a new comment or layout restarts nothing.
func decodeManifest(data []byte, node string) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	if err := yaml.Unmarshal(data, pod); err != nil {
		return nil, fmt.Errorf("couldn't parse as pod(%w), please check config file", err)
	}
	if pod.APIVersion != "v1" || pod.Kind != "Pod" {
		return nil, errors.New("couldn't parse as pod, please check config file")
	}
	coreconversion.SetObjectDefaults_Pod(pod)
	pod.Name, pod.Namespace, pod.Spec.NodeName = pod.Name+"-"+node, cmp.Or(pod.Namespace, "default"), node
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
		Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
	})
	var internal core.Pod
	if err := coreconversion.Convert_v1_Pod_To_core_Pod(pod, &internal, nil); err != nil {
		return nil, fmt.Errorf("invalid pod: %w", err)
	}
	if problems := validation.ValidatePodCreate(&internal, validation.PodValidationOptions{}); len(problems) > 0 {
		return nil, fmt.Errorf("invalid pod: %w", problems.ToAggregate())
	}
	content, err := pod.Marshal()
	if err != nil {
		return nil, fmt.Errorf("encode the pod: %w", err)
	}
	pod.UID = types.UID(fmt.Sprintf("%.16x", sha256.Sum256(content)))
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	pod.Annotations[kubetypes.ConfigHashAnnotationKey] = string(pod.UID)
	pod.Annotations[kubetypes.ConfigSourceAnnotationKey] = kubetypes.FileSource
	pod.Annotations[kubetypes.ConfigFirstSeenAnnotationKey] = time.Now().UTC().Format(time.RFC3339Nano)
	return pod, nil
}

func (s *staticPods) add(key types.NamespacedName, declared *corev1.Pod) {
	n, spec := s.node, declared.DeepCopy()
	n.log.Info("SyncLoop ADD", "source", kubetypes.FileSource, "pods", key)
	program := s.natives(&spec.Spec.Containers[0])
	if program != nil {
		first := &spec.Spec.Containers[0]
		first.StartupProbe, first.LivenessProbe, first.ReadinessProbe = nil, nil, nil
		if program.Ready != nil {
			first.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, SuccessThreshold: 1, FailureThreshold: 3}
		}
	}
	p := newPod(n, spec)
	p.static = &staticPod{declared: declared, native: program}
	for _, v := range spec.Spec.Volumes {
		// The control plane's folders are the host's own, and are not to be taken for a workload's data.
		if v.HostPath != nil && program != nil {
			p.volumes[v.Name] = onDisk(s.host, path.Clean(v.HostPath.Path), false)
		}
	}
	n.mu.Lock()
	// A manifest that is moved away and back has the same UID, and its old pod may not have been forgotten yet.
	n.pods[spec.UID] = p
	n.mu.Unlock()
	s.mu.Lock()
	s.pods[key] = p
	s.mu.Unlock()
	go p.syncLoop()
}

// remove waits for a real program to end, since its successor needs its files and its ports.
func (s *staticPods) remove(key types.NamespacedName, p *pod) {
	s.node.log.Info("SyncLoop REMOVE", "source", kubetypes.FileSource, "pods", key)
	s.mu.Lock()
	delete(s.pods, key)
	s.mu.Unlock()
	p.stop()
	for _, c := range p.allContainers() {
		if inst := c.running(); inst != nil && c.native() != nil {
			<-inst.alive.Done()
		}
	}
	p.removed.Store(true)
	p.wake()
}

// native is the container's real program, or nil.
func (c *container) native() *native.Program {
	static := c.pod.static
	if static == nil || c.name != static.declared.Spec.Containers[0].Name {
		return nil
	}
	return static.native
}

func (c *container) nativeCommands() func(string) shell.Command {
	if program := c.native(); program != nil {
		return program.Commands
	}
	return nil
}

// nativeImage is on every node. One with no commands of its own has no shell either.
func (c *container) nativeImage() image {
	return image{main: runNative, preloaded: true, idles: c.native().Commands == nil, memory: programMemory}
}

func runNative(ctx context.Context, inst *instance) int {
	process := native.Process{
		Args: expandAll(slices.Concat(inst.spec.Command, inst.spec.Args)[1:], inst.shell.Env), Env: inst.shell.Env,
		HostPath: inst.hostPath, Log: inst.log,
	}
	err := inst.native().Run(ctx, process)
	if status, said := errors.AsType[shell.Exit](err); said {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(inst.log, err)
		return 1
	}
	return 0
}

// hostPath follows the innermost mount that holds a file.
func (inst *instance) hostPath(name string) (onHost string, found bool) {
	name, volumes := inst.shell.Abs(name), inst.pod.latest.Load().Spec.Volumes
	var longest int
	for _, mount := range inst.spec.VolumeMounts {
		at := path.Clean(mount.MountPath)
		source := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })].HostPath
		if source != nil && fixture.Within(name, at) && len(at) > longest {
			onHost, found, longest = path.Join(source.Path, mount.SubPath, name[len(at):]), true, len(at)
		}
	}
	return onHost, found
}

// isBooting reports whether the pod is a static one that the cluster is being made with.
func (p *pod) isBooting() bool { return p.static != nil && !p.node.static.Load().booted.Load() }
