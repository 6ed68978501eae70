package node

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubeletformat "k8s.io/kubernetes/pkg/kubelet/util/format"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// A container that keeps failing waits twice as long each time. A kubelet goes from 10 seconds to 5 minutes.
const (
	FirstBackOff   = 500 * time.Millisecond
	LongestBackOff = 4 * time.Second
)

type role int

const (
	mainRole role = iota
	initRole
	sidecarRole
	ephemeralRole
)

// container runs one program, again and again if its pod says so.
type container struct {
	pod  *pod
	name string
	role role
	// started closes when the container first passes its start-up probe.
	started     chan struct{}
	markStarted func()
	probes      probeCounts

	mu     sync.Mutex
	status corev1.ContainerStatus
	// current is the instance that runs or ran last, and previous the one before it.
	current, previous *instance
}

func newContainer(p *pod, name string, r role) *container {
	c := &container{pod: p, name: name, role: r, started: make(chan struct{})}
	c.markStarted = sync.OnceFunc(func() { close(c.started) })
	reason := "ContainerCreating"
	if len(p.latest.Load().Spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	c.status = corev1.ContainerStatus{Name: name, Image: c.spec().Image, State: waiting(reason, ""), Started: new(false)}
	return c
}

// spec is the container as the pod's object has it now. The API server lets no container be removed from a pod.
func (c *container) spec() *corev1.Container {
	return kubecontainer.GetContainerSpec(c.pod.latest.Load(), c.name)
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func (c *container) snapshot() corev1.ContainerStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

func (c *container) update(change func(*corev1.ContainerStatus)) {
	c.mu.Lock()
	change(&c.status)
	c.mu.Unlock()
	c.pod.wake()
}

func (c *container) wait(reason, message string) {
	c.update(func(s *corev1.ContainerStatus) { s.State = waiting(reason, message) })
}

func (c *container) instances() (current, previous *instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current, c.previous
}

// running is nil between instances.
func (c *container) running() *instance {
	current, _ := c.instances()
	if current == nil || current.alive.Err() != nil {
		return nil
	}
	return current
}

func (c *container) kill(how termination) {
	if inst := c.running(); inst != nil {
		inst.kill(how)
	}
}

func (c *container) restartIfChanged() {
	inst, wanted := c.running(), c.spec()
	switch {
	case inst == nil:
	case inst.spec.Image != wanted.Image:
		inst.kill(termination{message: fmt.Sprintf("Container %s definition changed, will be restarted", c.name)})
	case !equality.Semantic.DeepEqual(inst.spec.Resources, wanted.Resources):
		c.pod.node.NotModelled("resizing a running container is not modelled: the new limits count from its next start")
	}
}

func (c *container) restarts(status int32) bool {
	policy := c.pod.latest.Load().Spec.RestartPolicy
	if own := c.spec().RestartPolicy; own != nil {
		policy = corev1.RestartPolicy(*own)
	}
	if c.role == ephemeralRole || policy == corev1.RestartPolicyNever {
		return false
	}
	return status != 0 || policy != corev1.RestartPolicyOnFailure && c.role != initRole
}

// supervise returns when the container will run no more, and reports whether it succeeded.
func (c *container) supervise(ctx context.Context) bool {
	for delay := FirstBackOff; ; delay = min(2*delay, LongestBackOff) {
		inst := c.create(ctx)
		if inst == nil {
			c.update(func(s *corev1.ContainerStatus) {
				if s.LastTerminationState.Terminated != nil {
					s.State, s.LastTerminationState = s.LastTerminationState, corev1.ContainerState{}
				}
			})
			return false
		}
		exit := inst.run(ctx)
		replaced := inst.spec.Image != c.spec().Image
		final := ctx.Err() != nil || !replaced && !c.restarts(exit.ExitCode)
		if time.Since(inst.began) > 2*LongestBackOff {
			delay = FirstBackOff
		}
		which := kubeletformat.Pod(c.pod.latest.Load())
		c.update(func(s *corev1.ContainerStatus) {
			inst.identify(s)
			s.Ready, s.Started = final && c.role == initRole && exit.ExitCode == 0, new(false)
			if final {
				s.State = corev1.ContainerState{Terminated: exit}
				return
			}
			s.LastTerminationState = corev1.ContainerState{Terminated: exit}
			s.State = waiting("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", delay, c.name, which))
		})
		if final {
			return exit.ExitCode == 0 && ctx.Err() == nil
		}
		if !replaced {
			c.warn("BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.name, which))
			c.backOff(ctx, delay, inst)
		}
	}
}

// backOff ends early when the container's image, files or variables change, so that a repair need not wait it out.
func (c *container) backOff(ctx context.Context, delay time.Duration, failed *instance) {
	for waited := FirstBackOff; poll.Pause(ctx, FirstBackOff) && waited < delay; waited += FirstBackOff {
		env, err := c.pod.environment(ctx, failed.spec)
		newEnv := err == nil && !slices.Equal(env, failed.shell.Env)
		if newEnv || c.pod.refreshVolumes(ctx) || c.spec().Image != failed.spec.Image {
			return
		}
	}
}

// create pulls the image and gathers the container's configuration. It keeps trying, and returns nil only if ctx ends.
func (c *container) create(ctx context.Context) *instance {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		if attempt > 0 && !poll.Pause(ctx, retryDelay) {
			return nil
		}
		if !c.pod.node.kubeletRunning() {
			continue
		}
		spec := c.spec()
		img, ok := c.pull(spec, attempt)
		if !ok {
			continue
		}
		if img.neutral {
			spec = withoutProbes(*spec)
		}
		inst, err := c.newInstance(ctx, spec, img)
		if err == nil {
			return inst
		}
		if ctx.Err() == nil {
			c.wait("CreateContainerConfigError", err.Error())
			c.warn("Failed", "Error: "+err.Error())
		}
	}
	return nil
}
