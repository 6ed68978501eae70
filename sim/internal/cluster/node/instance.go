package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

const (
	// minimumGrace is what a kubelet gives a container, whatever its pod says.
	minimumGrace = 2 * time.Second
	// settling is how long a script or a restarted container has to run before it is reported as running.
	// A kubelet looks only once a second, so it rarely shows one that fails at once as Running and Ready.
	settling = 250 * time.Millisecond
)

// instance is one run of a container, which a runtime knows by its ID.
type instance struct {
	*container
	id       string
	restarts int32
	spec     *corev1.Container
	image    image
	shell    shell.Shell
	sockets  *sockets
	use      usage
	log      *log
	began    time.Time
	// held is the memory that the program has taken beyond its declared use.
	held atomic.Int64
	// stdin and input are the ends of a pipe, if the container has a standard input.
	stdin *io.PipeReader
	input *io.PipeWriter
	// alive ends with the instance.
	alive  context.Context
	finish context.CancelFunc
	// graceful and abrupt each hold the first request of their kind to end the instance.
	graceful, abrupt chan termination
	// removeRoot gives the node back the room that the container's own files took.
	removeRoot func()
	// startErr is set by a program that could not be started, before it returns.
	startErr error
}

// termination is why and how an instance is ended from outside.
type termination struct {
	// message goes into the Killing event of a graceful termination.
	message string
	// grace is the pod's if it is nil.
	grace *int64
	// abrupt gives the program no chance to act. It then ends with this status and reason.
	abrupt bool
	status int
	reason string
}

var (
	killed    = termination{abrupt: true, status: 137}
	oomKilled = termination{abrupt: true, status: 137, reason: "OOMKilled"}
)

func (c *container) newInstance(ctx context.Context, spec *corev1.Container, img image) (*instance, error) {
	before, _ := c.instances()
	env, err := c.pod.environment(ctx, spec)
	// A kubelet that is cut off has its cache.
	if err != nil && before != nil && !apierrors.IsNotFound(err) && !errors.Is(err, errMissingKey) {
		env, err = before.shell.Env, nil
	}
	if err != nil {
		return nil, err
	}
	inst := &instance{
		container: c, id: fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text()))), spec: spec, image: img,
		sockets: newSockets(), log: newLog(c.pod), began: time.Now(),
		graceful: make(chan termination, 1), abrupt: make(chan termination, 1),
	}
	if before != nil {
		inst.restarts = before.restarts + 1
		c.pod.refreshVolumes(ctx)
	}
	inst.shell = inst.newShell(env)
	inst.use, err = declaredUse(inst.shell, img)
	if err != nil {
		inst.removeRoot()
		return nil, err
	}
	if spec.Stdin {
		inst.stdin, inst.input = io.Pipe()
	}
	inst.alive, inst.finish = context.WithCancel(c.pod.node.ctx)
	c.mu.Lock()
	c.current, c.previous = inst, before
	c.mu.Unlock()
	return inst, nil
}

func (inst *instance) kill(how termination) {
	requests := inst.graceful
	if how.abrupt {
		requests = inst.abrupt
	}
	select {
	case requests <- how:
	default:
	}
}

// identify makes a status speak of this instance.
func (inst *instance) identify(s *corev1.ContainerStatus) {
	s.Image, s.ContainerID, s.RestartCount = inst.spec.Image, "simulated://"+inst.id, inst.restarts
	s.ImageID = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(inst.spec.Image)))
}

// run starts the program, and returns when it has ended or been killed. The end of ctx asks it to stop.
func (inst *instance) run(ctx context.Context) *corev1.ContainerStateTerminated {
	inst.note("Created", "Created container: "+inst.name)
	inst.note("Started", "Started container "+inst.name)
	end := oomKilled
	if !inst.overLimit() {
		end = inst.await(ctx)
	}
	if inst.stdin != nil {
		inst.stdin.Close()
	}
	exit := &corev1.ContainerStateTerminated{
		ExitCode: int32(end.status), Reason: cmp.Or(end.reason, "Error"), Message: cmp.Or(end.message, inst.terminationMessage(end.status)),
		StartedAt: metav1.NewTime(inst.began).Rfc3339Copy(), FinishedAt: now(), ContainerID: "simulated://" + inst.id,
	}
	if end.status == 0 {
		exit.Reason = "Completed"
	}
	inst.removeRoot()
	inst.log.close()
	inst.finish()
	return exit
}

func (inst *instance) await(ctx context.Context) termination {
	programCtx, terminate := context.WithCancel(inst.alive)
	defer terminate()
	exited := make(chan termination, 1)
	go func() {
		status := inst.image.main(programCtx, inst)
		if inst.startErr != nil {
			exited <- termination{status: 128, reason: "StartError", message: inst.startErr.Error()}
			return
		}
		exited <- termination{status: status}
	}()
	watchCtx, stopWatching := context.WithCancel(inst.alive)
	var watcher sync.WaitGroup
	watcher.Go(func() { inst.watch(watchCtx) })
	defer watcher.Wait()
	defer stopWatching()
	// The sockets close before a program that was killed can notice, so it sends nothing more.
	defer inst.sockets.closeAll()

	request := termination{message: "Stopping container " + inst.name}
	select {
	case end := <-exited:
		return end
	case end := <-inst.abrupt:
		return end
	case request = <-inst.graceful:
	case <-ctx.Done():
	}
	inst.note("Killing", request.message)
	grace := inst.grace(request)
	go func() {
		defer terminate()
		if inst.spec.Lifecycle != nil && inst.hook(inst.alive, inst.spec.Lifecycle.PreStop) != nil {
			inst.warn("FailedPreStopHook", "PreStopHook failed")
		}
	}()
	select {
	case end := <-exited:
		return end
	case end := <-inst.abrupt:
		return end
	case <-time.After(grace):
		return killed
	}
}

func (inst *instance) grace(request termination) time.Duration {
	pod := inst.pod.latest.Load()
	stated := cmp.Or(pod.DeletionGracePeriodSeconds, request.grace, pod.Spec.TerminationGracePeriodSeconds)
	return max(minimumGrace, time.Duration(ptr.Deref(stated, corev1.DefaultTerminationGracePeriodSeconds))*time.Second)
}

// watch reports the container as running, and then as started and ready, and keeps probing it.
func (inst *instance) watch(ctx context.Context) {
	if (inst.image.script || inst.restarts > 0) && !poll.Pause(ctx, settling) {
		return
	}
	if inst.spec.Lifecycle != nil && inst.hook(ctx, inst.spec.Lifecycle.PostStart) != nil && ctx.Err() == nil {
		inst.warn("FailedPostStartHook", "PostStartHook failed")
		inst.kill(termination{message: "FailedPostStartHook"})
		return
	}
	probed := inst.spec.StartupProbe != nil
	started := func(s *corev1.ContainerStatus) {
		s.Started = new(true)
		s.Ready = inst.spec.ReadinessProbe == nil && (inst.role == mainRole || inst.role == sidecarRole)
	}
	inst.update(func(s *corev1.ContainerStatus) {
		inst.identify(s)
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(inst.began).Rfc3339Copy()}}
		if !probed {
			started(s)
		}
	})
	if probed {
		if !inst.awaitStartup(ctx) {
			return
		}
		inst.update(started)
	}
	inst.markStarted()
	var probes sync.WaitGroup
	probes.Go(func() { inst.watchReadiness(ctx) })
	probes.Go(func() { inst.watchLiveness(ctx) })
	probes.Wait()
}

func (inst *instance) terminationMessage(status int) string {
	const limit = 2048
	written, _ := inst.shell.Files.ReadFile(inst.spec.TerminationMessagePath) // Most containers write none.
	message := string(written)
	if message == "" && status != 0 && inst.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		message = inst.log.String()
		if !inst.image.script {
			message = text.LastLine(message)
		}
	}
	return strings.ToValidUTF8(message[max(0, len(message)-limit):], "")
}
