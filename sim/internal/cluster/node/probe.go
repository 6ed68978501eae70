package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubeprobe "k8s.io/kubernetes/pkg/probe"
	httpprobe "k8s.io/kubernetes/pkg/probe/http"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// eagerProbe is how soon a container that is not yet ready is probed again, whatever its period.
const eagerProbe = 25 * time.Millisecond

type probeKind int

const (
	startup probeKind = iota
	readiness
	liveness
)

func (k probeKind) String() string { return [...]string{"Startup", "Readiness", "Liveness"}[k] }

// probeCounts has a container's totals for each kind of probe.
type probeCounts [liveness + 1]struct{ successful, failed atomic.Int64 }

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// eagerWait grows with the failures, up to the probe's period. A command may have side effects, so it is run less eagerly.
func eagerWait(probe *corev1.Probe, failures int32) time.Duration {
	wait := eagerProbe * time.Duration(1+failures/10)
	if probe.Exec != nil {
		wait *= 10
	}
	return min(wait, seconds(max(1, probe.PeriodSeconds)))
}

// awaitStartup probes eagerly, and still gives the container all the time that its thresholds add up to.
func (inst *instance) awaitStartup(ctx context.Context) bool {
	probe := inst.spec.StartupProbe
	allowed := seconds(probe.InitialDelaySeconds) + seconds(probe.PeriodSeconds)*time.Duration(probe.FailureThreshold)
	wait := seconds(probe.InitialDelaySeconds)
	for failures := int32(1); poll.Pause(ctx, wait); failures++ {
		if inst.probe(ctx, startup, probe) {
			return true
		}
		if time.Since(inst.began) >= allowed {
			inst.failed(startup, probe)
			return false
		}
		wait = eagerWait(probe, failures)
	}
	return false
}

func (inst *instance) watchReadiness(ctx context.Context) {
	probe := inst.spec.ReadinessProbe
	if probe == nil {
		return
	}
	var ready bool
	var successes, failures int32
	for wait := seconds(probe.InitialDelaySeconds) - time.Since(inst.began); poll.Pause(ctx, wait); {
		was := ready
		if inst.probe(ctx, readiness, probe) {
			successes, failures = successes+1, 0
			ready = ready || successes >= probe.SuccessThreshold
		} else {
			successes, failures = 0, failures+1
			ready = ready && failures < probe.FailureThreshold
		}
		if ready != was {
			inst.update(func(s *corev1.ContainerStatus) { s.Ready = ready })
		}
		wait = seconds(max(1, probe.PeriodSeconds))
		if !ready {
			wait = eagerWait(probe, failures)
		}
	}
}

func (inst *instance) watchLiveness(ctx context.Context) {
	probe := inst.spec.LivenessProbe
	if probe == nil || !poll.Pause(ctx, seconds(probe.InitialDelaySeconds)) {
		return
	}
	for failures := int32(0); poll.Pause(ctx, seconds(max(1, probe.PeriodSeconds))); {
		if inst.probe(ctx, liveness, probe) {
			failures = 0
			continue
		}
		failures++
		if failures >= probe.FailureThreshold {
			inst.failed(liveness, probe)
			return
		}
	}
}

func (inst *instance) failed(kind probeKind, probe *corev1.Probe) {
	inst.kill(termination{
		message: fmt.Sprintf("Container %s failed %s probe, will be restarted", inst.name, strings.ToLower(kind.String())),
		grace:   probe.TerminationGracePeriodSeconds,
	})
}

// probe waits for a kubelet that is stopped, and reports whether the container passed.
func (inst *instance) probe(ctx context.Context, kind probeKind, probe *corev1.Probe) bool {
	for !inst.pod.node.kubeletRunning() {
		if !poll.Pause(ctx, retryDelay) {
			return false
		}
	}
	limited, cancel := context.WithTimeout(ctx, seconds(max(1, probe.TimeoutSeconds)))
	defer cancel()
	err := inst.check(limited, probe.ProbeHandler)
	if err == nil {
		inst.probes[kind].successful.Add(1)
		return true
	}
	// A kubelet would not have made the first, eager attempts.
	if ctx.Err() == nil && time.Since(inst.began) >= time.Second {
		inst.probes[kind].failed.Add(1)
		inst.warn("Unhealthy", fmt.Sprintf("%s probe failed: %v", kind, err))
	}
	return false
}

func (inst *instance) hook(ctx context.Context, handler *corev1.LifecycleHandler) error {
	if handler == nil {
		return nil
	}
	if handler.Sleep != nil {
		poll.Pause(ctx, time.Duration(handler.Sleep.Seconds)*time.Second)
		return nil
	}
	return inst.check(ctx, corev1.ProbeHandler{Exec: handler.Exec, HTTPGet: handler.HTTPGet})
}

func (inst *instance) check(ctx context.Context, handler corev1.ProbeHandler) error {
	switch {
	case inst.image.idles:
		return nil
	case inst.native() != nil && handler == (corev1.ProbeHandler{}):
		return inst.native().Ready()
	case inst.image.standIn:
		// The site's probes are for a program that is not there. The stand-in passes them once it is up.
		return inst.checkStandIn(ctx)
	case handler.Exec != nil:
		return inst.checkCommand(ctx, expandAll(handler.Exec.Command, inst.shell.Env))
	case handler.HTTPGet != nil:
		return inst.checkHTTP(ctx, handler.HTTPGet)
	case handler.TCPSocket != nil:
		return inst.checkPort(ctx, handler.TCPSocket.Host, handler.TCPSocket.Port)
	case handler.GRPC != nil:
		return inst.checkPort(ctx, "", intstr.FromInt32(handler.GRPC.Port))
	}
	return nil
}

func (inst *instance) checkCommand(ctx context.Context, argv []string) error {
	if !inst.shell.Has(argv[0]) {
		return execError(argv[0])
	}
	output := tailbuf.New(1 << 10)
	status := inst.shell.Run(ctx, argv, shell.Streams{Stdout: output, Stderr: output})
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("command timed out: %q timed out", strings.Join(argv, " "))
	case status != 0:
		return errors.New(output.String())
	}
	return nil
}

// dialFromNode has no name server, like a kubelet on a node that knows no name in the cluster.
func (inst *instance) dialFromNode(ctx context.Context, protocol, address string) (net.Conn, error) {
	return network.Resolver{Network: inst.pod.node.Network, From: inst.pod.node.Place()}.Dial(ctx, protocol, address)
}

func (inst *instance) checkPort(ctx context.Context, host string, port intstr.IntOrString) error {
	number, err := kubeprobe.ResolveContainerPort(port, inst.spec)
	if err != nil {
		return err
	}
	if host == "" {
		host = inst.pod.where().IP.String()
	}
	conn, err := inst.dialFromNode(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(number)))
	if err != nil {
		return err
	}
	return conn.Close()
}

func (inst *instance) checkHTTP(ctx context.Context, get *corev1.HTTPGetAction) error {
	req, err := httpprobe.NewRequestForHTTPGetAction(get, inst.spec, inst.pod.where().IP.String(), "probe")
	if err != nil {
		return err
	}
	// A kubelet does not verify the certificates of probes either.
	transport := &http.Transport{
		DialContext: inst.dialFromNode, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	client := &http.Client{Transport: transport, CheckRedirect: httpprobe.RedirectChecker(false)}
	result, output, err := httpprobe.DoHTTPProbe(req.WithContext(ctx), client)
	if err == nil && result == kubeprobe.Failure {
		return errors.New(output)
	}
	return err
}
