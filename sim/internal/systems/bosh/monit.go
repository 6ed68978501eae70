package bosh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// Job is a process that monit supervises.
type Job struct {
	Name string
	// Start and Stop may be nil for a job that stands for nothing real.
	Start, Stop func(context.Context) error
	// Alive, if set, says whether a started process is still there.
	Alive func() bool

	mu      sync.Mutex
	stopped bool

	// pending is the action that monit has taken on and not finished.
	pending atomic.Pointer[pendingAction]
}

type pendingAction struct {
	verb string
	done chan struct{}
}

// cycle is how long monit takes to get round to an action.
const cycle = 100 * time.Millisecond

// schedule acts in the background. It returns false, and the action that is in the way, if there is one.
// Like the real monit, it says nothing of a job that fails to start: the summary does.
func (j *Job) schedule(ctx context.Context, verb string) (done <-chan struct{}, accepted bool) {
	action := &pendingAction{verb, make(chan struct{})}
	for !j.pending.CompareAndSwap(nil, action) {
		if other := j.pending.Load(); other != nil {
			return other.done, false
		}
	}
	time.AfterFunc(cycle, func() {
		if verb != "start" {
			_ = j.Set(ctx, false)
		}
		if verb != "stop" {
			_ = j.Set(ctx, true)
		}
		j.pending.Store(nil)
		close(action.done)
	})
	return action.done, true
}

// summary is State, with any action that is pending.
func (j *Job) summary() string {
	if action := j.pending.Load(); action != nil {
		return j.State() + " - " + action.verb + " pending"
	}
	return j.State()
}

const running = "running"

// State is monit's word for it.
func (j *Job) State() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.stopped:
		return "not monitored"
	case j.Alive != nil && !j.Alive():
		return "Does not exist"
	}
	return running
}

// Set starts or stops the job.
func (j *Job) Set(ctx context.Context, run bool) error {
	if run && j.State() == running {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	change := j.Stop
	if j.stopped = !run; run {
		change = j.Start
	}
	if change == nil {
		return nil
	}
	return change(ctx)
}

// Instance is one VM of the deployment.
type Instance struct {
	*hosts.Host
	Group string
	Index int
	ID    string
	Jobs  []*Job
}

// Job finds a job by name.
func (in *Instance) Job(name string) *Job {
	if i := slices.IndexFunc(in.Jobs, func(j *Job) bool { return j.Name == name }); i >= 0 {
		return in.Jobs[i]
	}
	return nil
}

func (in *Instance) state() string {
	switch {
	case !slices.ContainsFunc(in.Jobs, func(j *Job) bool { return j.State() != running }):
		return running
	case !slices.ContainsFunc(in.Jobs, func(j *Job) bool { return j.State() == running }):
		return "stopped"
	}
	return "failing"
}

func (in *Instance) set(ctx context.Context, run bool) (err error) {
	for _, job := range in.Jobs {
		err = errors.Join(err, job.Set(ctx, run))
	}
	return err
}

// monit needs root and acts in the background, except under bosh ssh, where the published commands have to work as they are printed.
func (in *Instance) monit(ctx context.Context, c *hosts.Call) error {
	patient := c.Login() == hosts.BOSHUser || !c.ByOperator()
	if c.User() != "root" && !patient {
		return errors.New("cannot open the control file '/var/vcap/bosh/etc/monitrc' -- Permission denied")
	}
	if len(c.Args) == 1 && (c.Args[0] == "summary" || c.Args[0] == "status") {
		fmt.Fprint(c.Stdout, "The Monit daemon 5.2.5 uptime: 14m\n\n")
		for _, job := range in.Jobs {
			fmt.Fprintf(c.Stdout, "%-35s %s\n", "Process '"+job.Name+"'", job.summary())
		}
		fmt.Fprintf(c.Stdout, "%-35s %s\n", "System 'system_localhost'", running)
		return nil
	}
	if len(c.Args) != 2 || !slices.Contains([]string{"start", "stop", "restart"}, c.Args[0]) {
		return errors.New("usage: monit summary | start NAME | stop NAME | restart NAME")
	}
	verb, jobs := c.Args[0], in.Jobs
	if c.Args[1] != "all" {
		if jobs = []*Job{in.Job(c.Args[1])}; jobs[0] == nil {
			return fmt.Errorf("action failed -- There is no service by that name: %s", c.Args[1])
		}
	}
	var scheduled []<-chan struct{}
	for _, job := range jobs {
		done, accepted := job.schedule(context.WithoutCancel(ctx), verb)
		for ; !accepted && patient; done, accepted = job.schedule(context.WithoutCancel(ctx), verb) {
			<-done
		}
		if !accepted {
			return errors.New("action failed -- Other action already in progress -- please try again later")
		}
		if scheduled = append(scheduled, done); len(scheduled) == 1 {
			c.Changed(verb, "service", c.Args[1])
		}
	}
	for _, done := range scheduled {
		if patient {
			<-done
		}
	}
	return nil
}
