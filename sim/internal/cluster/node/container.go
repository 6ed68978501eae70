package node

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// container runs one program, again and again if its pod says so.
type container struct {
	pod  *pod
	spec corev1.Container
	log  *tailbuf.Buffer

	mu     sync.Mutex
	status corev1.ContainerStatus
}

func newContainer(p *pod, spec corev1.Container) *container {
	return &container{
		pod: p, spec: spec, log: tailbuf.New(64 << 10),
		status: corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, State: waiting("ContainerCreating", "")},
	}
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

// Write is the container's standard output.
func (c *container) Write(data []byte) (int, error) {
	spec := c.pod.latest.Load()
	fmt.Fprintf(c.pod.node.PodLog, "%s/%s %s", spec.Namespace, spec.Name, data)
	return c.log.Write(data)
}

func idle(ctx context.Context, _ *program.Process) error {
	<-ctx.Done()
	return nil
}

func (c *container) supervise(ctx context.Context, place network.Place, mounts mounts) {
	main, tag, known := program.Find(c.pod.node.Images, c.spec.Image)
	if !known && strings.HasPrefix(c.spec.Image, fixture.Registry) {
		c.update(func(s *corev1.ContainerStatus) {
			s.State = waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", c.spec.Image))
		})
		return
	} else if !known {
		main = idle
	}
	policy := c.pod.latest.Load().Spec.RestartPolicy
	for {
		exit := c.run(ctx, main, c.process(place, mounts, tag), place)
		if ctx.Err() != nil {
			return
		}
		if policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && exit.ExitCode == 0 {
			c.update(func(s *corev1.ContainerStatus) { s.Ready, s.State = false, corev1.ContainerState{Terminated: exit} })
			return
		}
		c.update(func(s *corev1.ContainerStatus) {
			s.Ready, s.LastTerminationState = false, corev1.ContainerState{Terminated: exit}
			s.State = waiting("CrashLoopBackOff", "back-off restarting failed container "+c.spec.Name)
		})
		if !poll.Pause(ctx, RestartDelay) {
			return
		}
		// A kubelet would have brought the files up to date by some restart.
		if fresh, err := c.pod.node.mount(ctx, c.pod.latest.Load(), mounts.token); err == nil {
			mounts = fresh
		}
		c.update(func(s *corev1.ContainerStatus) { s.RestartCount++ })
	}
}

// run is one life of the program.
func (c *container) run(ctx context.Context, main program.Main, process *program.Process, place network.Place) *corev1.ContainerStateTerminated {
	ctx, kill := context.WithCancel(ctx)
	exit := &corev1.ContainerStateTerminated{StartedAt: now(), Reason: "Completed"}
	c.update(func(s *corev1.ContainerStatus) {
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: exit.StartedAt}}
		s.Ready = c.spec.ReadinessProbe == nil
	})
	sockets := &sockets{}
	sockets.track(process)
	var probes sync.WaitGroup
	probes.Go(func() { c.watchReadiness(ctx, place) })
	probes.Go(func() { c.watchLiveness(ctx, place, kill) })
	err := main(ctx, process)
	kill()
	sockets.closeAll()
	probes.Wait()
	if err != nil {
		fmt.Fprintln(c, err)
		exit.ExitCode, exit.Reason = 1, "Error"
		if c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			exit.Message = text.LastLine(c.log.String())
		}
	}
	exit.FinishedAt = now()
	return exit
}

func (c *container) process(place network.Place, mounts mounts, tag string) *program.Process {
	n, spec := c.pod.node, c.pod.latest.Load()
	return &program.Process{
		Pod: spec.Name, Namespace: spec.Namespace, Tag: tag, Args: c.spec.Args, Output: io.Writer(c),
		Getenv: func(name string) string {
			for _, env := range c.spec.Env {
				if env.Name == name {
					return env.Value
				}
			}
			return ""
		},
		ReadFile: func(path string) ([]byte, error) { return mounts.read(c.spec.VolumeMounts, path) },
		Kube: &rest.Config{
			Host: "https://" + net.JoinHostPort(network.APIServerIP, "443"), BearerToken: mounts.token, QPS: -1,
			TLSClientConfig: rest.TLSClientConfig{CAData: n.CA.Cert}, Proxy: kube.NoProxy,
		},
		Dial:   n.Network.Dialer(place, spec.Namespace),
		Listen: func(port uint16) (net.Listener, error) { return n.Network.Listen(place, port) },
	}
}
