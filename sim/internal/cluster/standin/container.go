package standin

import (
	"context"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// containerKey outlives a pod, so a stand-in comes back after a restart. A container with another image or script is another.
type containerKey struct{ namespace, name, image, script string }

func keyOf(namespace string, c *corev1.Container) containerKey {
	return containerKey{namespace, c.Name, c.Image, strings.Join(fixture.ShellCommand(c), " ")}
}

type role int

const (
	// foreign containers are not the site's.
	foreign role = iota
	// runs is one of the site's for which something really runs.
	runs
	standsIn
)

func containersOf(spec *corev1.PodSpec) []corev1.Container {
	return slices.Concat(spec.InitContainers, spec.Containers)
}

// ends is true for a container that is meant to finish.
func ends(spec *corev1.PodSpec, c *corev1.Container) bool {
	if ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
		return false
	}
	return spec.RestartPolicy != corev1.RestartPolicyAlways || isInit(spec, c)
}

func isInit(spec *corev1.PodSpec, c *corev1.Container) bool {
	return slices.ContainsFunc(spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name })
}

// canRun is true for a script, for one of relapse's programs, and for an image that has a rule.
func (s *Site) canRun(c *corev1.Container) bool {
	matches := func(rule wire.ImageRule) bool { return fixture.MatchImage(rule.Image, c.Image) }
	return !fixture.Idles(c) || slices.ContainsFunc(s.rules, matches)
}

// isCaptured is true for a capture's container in any revision, also one that a rollback or a new tag brings after the set-up.
// A debugging container is the remediation's own.
func isCaptured(pod *corev1.Pod, c *corev1.Container) bool {
	debugs := func(other corev1.EphemeralContainer) bool { return other.Name == c.Name }
	return pod.Spec.NodeSelector[wire.CapturedNode] != "" && !slices.ContainsFunc(pod.Spec.EphemeralContainers, debugs)
}

// claimContainers says whose a template's containers are, unless that is known.
func (s *Site) claimContainers(t template, ours bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	claim(s.owners, t.owner.GetUID(), ours)
	namespace := t.owner.GetNamespace()
	for _, c := range containersOf(t.spec) {
		key := keyOf(namespace, &c)
		if _, known := s.containers[key]; known {
			continue
		}
		if !ours {
			s.containers[key] = foreign
			continue
		}
		s.containers[key] = runs
		if s.sim == nil {
			continue
		}
		// A CronJob's first pod may come only during the remediation, and must not bring an excuse with it.
		for _, sentence := range fixture.IgnoredInPod(t.spec) {
			s.sim.Limit(record.Swallowed, sentence)
		}
		if !s.inert && s.canRun(&c) {
			continue
		}
		s.containers[key], s.namespaces[namespace] = standsIn, true
		does := "only idles, and passes every probe at once"
		if ends(t.spec, &c) {
			does = "does nothing, and ends with 0"
		}
		s.list("the image %s has a stand-in in namespace %s: it %s", c.Image, namespace, does)
	}
}

// isOurs reports whether a template came with the site.
func (s *Site) isOurs(t template) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.containers[keyOf(t.owner.GetNamespace(), &t.spec.Containers[0])] != foreign
}

// Covers reports whether a container is a stand-in. A kubelet can see a pod before a pass does.
func (s *Site) Covers(pod *corev1.Pod, c *corev1.Container) bool {
	if s.IsOpen() && !isStatic(pod) {
		s.claimContainers(templateOf(pod), true)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.containers[keyOf(pod.Namespace, c)] == standsIn || isCaptured(pod, c) && s.canRun(c)
}

// servicePort is where a Service led when it was adopted. A stand-in goes on listening there, whatever becomes of the Service.
type servicePort struct {
	selector labels.Set
	target   intstr.IntOrString
}

func (s *Site) addPort(b backend) {
	added, namespace := servicePort{b.service.Spec.Selector, b.port.TargetPort}, b.service.Namespace
	s.mu.Lock()
	known := slices.ContainsFunc(s.ports[namespace], func(port servicePort) bool { return reflect.DeepEqual(port, added) })
	s.mu.Unlock()
	if !known {
		s.change(func() { s.ports[namespace] = append(s.ports[namespace], added) })
	}
}

// serverIn names the stand-in that answers at a pod's port, if there is one. It needs s.mu.
// A port that no container declares is a stand-in's unless one of the site's programs may be listening there.
func (s *Site) serverIn(namespace string, spec *corev1.PodSpec, target intstr.IntOrString) (container string, port uint16) {
	hasProgram := false
	for _, c := range containersOf(spec) {
		if ends(spec, &c) && isInit(spec, &c) {
			continue
		}
		isStandIn := s.containers[keyOf(namespace, &c)] == standsIn
		for _, declared := range c.Ports {
			if target != intstr.FromString(declared.Name) && target != intstr.FromInt32(declared.ContainerPort) {
				continue
			}
			if !isStandIn {
				return "", 0
			}
			return c.Name, uint16(declared.ContainerPort)
		}
		hasProgram = hasProgram || !isStandIn && fixture.ShellCommand(&c) == nil
		if isStandIn && container == "" {
			container = c.Name
		}
	}
	if hasProgram || target.IntVal == 0 {
		return "", 0
	}
	return container, uint16(target.IntVal)
}

// Container is a container for which nothing runs.
type Container struct {
	Pod    *corev1.Pod
	Spec   *corev1.Container
	Listen func(port uint16) (net.Listener, error)
	// Mounted gives the content of each file that the pod has from the API.
	Mounted func() [][]byte
}

// Run is the container's program. It idles until ctx ends, unless the container is or becomes a stand-in that has more to do.
func (s *Site) Run(ctx context.Context, c Container) {
	var servers sync.WaitGroup
	defer servers.Wait()
	listening := map[uint16]bool{}
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if s.Covers(c.Pod, c.Spec) && ends(&c.Pod.Spec, c.Spec) {
			s.noteOrdered(ctx, c)
			return
		}
		var again <-chan time.Time
		for _, port := range s.portsOf(c) {
			if listening[port] {
				continue
			}
			l, err := c.Listen(port)
			if err != nil {
				// On the host's network, the pod before this one may still have the port.
				again = time.After(linger)
				continue
			}
			listening[port] = true
			servers.Go(func() { s.serve(ctx, l, c.Mounted) })
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Site) portsOf(c Container) (ports []uint16) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, adopted := range s.ports[c.Pod.Namespace] {
		server, port := s.serverIn(c.Pod.Namespace, &c.Pod.Spec, adopted.target)
		if server == c.Spec.Name && adopted.selector.AsSelectorPreValidated().Matches(labels.Set(c.Pod.Labels)) {
			ports = append(ports, port)
		}
	}
	return ports
}

// noteOrdered reports work that somebody has asked of a stand-in since the set-up, as by starting one of the site's Jobs again.
// Unlike a mere listing, that can excuse a failure.
func (s *Site) noteOrdered(ctx context.Context, c Container) {
	owner := ptr.Deref(metav1.GetControllerOf(c.Pod), metav1.OwnerReference{UID: c.Pod.UID})
	s.mu.Lock()
	routine := s.open || s.owners[owner.UID] || isInit(&c.Pod.Spec, c.Spec)
	s.mu.Unlock()
	if routine {
		return
	}
	if owner.Kind == "Job" {
		job, err := s.client.BatchV1().Jobs(c.Pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil || job.Annotations[batchv1.CronJobScheduledTimestampAnnotation] != "" {
			return
		}
	}
	s.sim.Limit(record.Swallowed, "the work of the image "+c.Spec.Image+" is not modelled: its stand-in was started, and did nothing")
}
