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

// life is one run of a container.
type life struct {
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
	// alive ends with the life.
	alive  context.Context
	finish context.CancelFunc
	// graceful and abrupt each hold the first request of their kind to end the life.
	graceful, abrupt chan ending
	// startErr is set by a program that could not be started, before it returns.
	startErr error
}

// ending is why and how a life is ended from outside.
type ending struct {
	// message goes into the Killing event of a graceful ending.
	message string
	// grace is the pod's if it is nil.
	grace *int64
	// abrupt gives the program no chance to act. It then ends with this status and reason.
	abrupt bool
	status int
	reason string
}

var (
	killed    = ending{abrupt: true, status: 137}
	oomKilled = ending{abrupt: true, status: 137, reason: "OOMKilled"}
)

func (c *container) newLife(ctx context.Context, spec *corev1.Container, img image) (*life, error) {
	before, _ := c.lives()
	env, err := c.pod.environment(ctx, spec)
	// A kubelet that is cut off has its cache.
	if err != nil && before != nil && !apierrors.IsNotFound(err) && !errors.Is(err, errMissingKey) {
		env, err = before.shell.Env, nil
	}
	if err != nil {
		return nil, err
	}
	l := &life{
		container: c, id: fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text()))), spec: spec, image: img,
		sockets: newSockets(), log: newLog(c.pod), began: time.Now(),
		graceful: make(chan ending, 1), abrupt: make(chan ending, 1),
	}
	if before != nil {
		l.restarts = before.restarts + 1
		c.pod.refreshVolumes(ctx)
	}
	l.shell = l.newShell(env)
	l.use, err = declaredUse(l.shell, img)
	if err != nil {
		return nil, err
	}
	if spec.Stdin {
		l.stdin, l.input = io.Pipe()
	}
	l.alive, l.finish = context.WithCancel(c.pod.node.ctx)
	c.mu.Lock()
	c.current, c.previous = l, before
	c.mu.Unlock()
	return l, nil
}

func (l *life) kill(how ending) {
	requests := l.graceful
	if how.abrupt {
		requests = l.abrupt
	}
	select {
	case requests <- how:
	default:
	}
}

// identify makes a status speak of this life.
func (l *life) identify(s *corev1.ContainerStatus) {
	s.Image, s.ContainerID, s.RestartCount = l.spec.Image, "simulated://"+l.id, l.restarts
	s.ImageID = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(l.spec.Image)))
}

// run starts the program, and returns when it has ended or been killed. The end of ctx asks it to stop.
func (l *life) run(ctx context.Context) *corev1.ContainerStateTerminated {
	l.note("Created", "Created container: "+l.name)
	l.note("Started", "Started container "+l.name)
	end := oomKilled
	if !l.overLimit() {
		end = l.await(ctx)
	}
	if l.stdin != nil {
		l.stdin.Close()
	}
	exit := &corev1.ContainerStateTerminated{
		ExitCode: int32(end.status), Reason: cmp.Or(end.reason, "Error"), Message: cmp.Or(end.message, l.terminationMessage(end.status)),
		StartedAt: metav1.NewTime(l.began).Rfc3339Copy(), FinishedAt: now(), ContainerID: "simulated://" + l.id,
	}
	if end.status == 0 {
		exit.Reason = "Completed"
	}
	l.log.close()
	l.finish()
	return exit
}

func (l *life) await(ctx context.Context) ending {
	programCtx, terminate := context.WithCancel(l.alive)
	defer terminate()
	exited := make(chan ending, 1)
	go func() {
		status := l.image.main(programCtx, l)
		if l.startErr != nil {
			exited <- ending{status: 128, reason: "StartError", message: l.startErr.Error()}
			return
		}
		exited <- ending{status: status}
	}()
	watchCtx, stopWatching := context.WithCancel(l.alive)
	var watcher sync.WaitGroup
	watcher.Go(func() { l.watch(watchCtx) })
	defer watcher.Wait()
	defer stopWatching()
	// The sockets close before a program that was killed can notice, so it sends nothing more.
	defer l.sockets.closeAll()

	request := ending{message: "Stopping container " + l.name}
	select {
	case end := <-exited:
		return end
	case end := <-l.abrupt:
		return end
	case request = <-l.graceful:
	case <-ctx.Done():
	}
	l.note("Killing", request.message)
	grace := l.grace(request)
	go func() {
		defer terminate()
		if l.spec.Lifecycle != nil && l.hook(l.alive, l.spec.Lifecycle.PreStop) != nil {
			l.warn("FailedPreStopHook", "PreStopHook failed")
		}
	}()
	select {
	case end := <-exited:
		return end
	case end := <-l.abrupt:
		return end
	case <-time.After(grace):
		return killed
	}
}

func (l *life) grace(request ending) time.Duration {
	pod := l.pod.latest.Load()
	stated := cmp.Or(pod.DeletionGracePeriodSeconds, request.grace, pod.Spec.TerminationGracePeriodSeconds)
	return max(minimumGrace, time.Duration(ptr.Deref(stated, corev1.DefaultTerminationGracePeriodSeconds))*time.Second)
}

// watch reports the container as running, and then as started and ready, and keeps probing it.
func (l *life) watch(ctx context.Context) {
	if (l.image.script || l.restarts > 0) && !poll.Pause(ctx, settling) {
		return
	}
	if l.spec.Lifecycle != nil && l.hook(ctx, l.spec.Lifecycle.PostStart) != nil && ctx.Err() == nil {
		l.warn("FailedPostStartHook", "PostStartHook failed")
		l.kill(ending{message: "FailedPostStartHook"})
		return
	}
	probed := l.spec.StartupProbe != nil
	started := func(s *corev1.ContainerStatus) {
		s.Started = new(true)
		s.Ready = l.spec.ReadinessProbe == nil && (l.role == mainRole || l.role == sidecarRole)
	}
	l.update(func(s *corev1.ContainerStatus) {
		l.identify(s)
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(l.began).Rfc3339Copy()}}
		if !probed {
			started(s)
		}
	})
	if probed {
		if !l.awaitStartup(ctx) {
			return
		}
		l.update(started)
	}
	l.markStarted()
	var probes sync.WaitGroup
	probes.Go(func() { l.watchReadiness(ctx) })
	probes.Go(func() { l.watchLiveness(ctx) })
	probes.Wait()
}

func (l *life) terminationMessage(status int) string {
	const limit = 2048
	written, _ := l.shell.Files.ReadFile(l.spec.TerminationMessagePath) // Most containers write none.
	message := string(written)
	if message == "" && status != 0 && l.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		message = l.log.String()
		if !l.image.script {
			message = text.LastLine(message)
		}
	}
	return strings.ToValidUTF8(message[max(0, len(message)-limit):], "")
}
