package bosh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// Job is a service that monit supervises.
type Job struct {
	*hosts.Service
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
		_ = j.Apply(ctx, verb)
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
	switch j.Status() {
	case hosts.Stopped:
		return "not monitored"
	case hosts.Failed:
		return "Does not exist"
	}
	return running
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
	synchronous := c.Login() == hosts.BOSHUser || !c.ByOperator()
	if c.User() != "root" && !synchronous {
		return errors.New("cannot open the control file '/var/vcap/bosh/etc/monitrc' -- Permission denied")
	}
	if len(c.Args) == 0 {
		return errors.New(monitUsage)
	}
	if _, err := c.Options().Parse(); err != nil {
		return err
	}
	switch verb := c.Args[0]; verb {
	case "summary", "status":
		return in.summarize(c)
	case "start", "stop", "restart":
		if len(c.Args) != 2 {
			return errors.New(monitUsage)
		}
		return in.control(ctx, c, verb, synchronous)
	default:
		return c.Unknown(verb)
	}
}

const monitUsage = "usage: monit summary | start NAME | stop NAME | restart NAME"

func (in *Instance) summarize(c *hosts.Call) error {
	fmt.Fprint(c.Stdout, "The Monit daemon 5.2.5 uptime: 14m\n\n")
	for _, job := range in.Jobs {
		if len(c.Args) == 1 || c.Args[1] == job.Name {
			fmt.Fprintf(c.Stdout, "%-35s %s\n", "Process '"+job.Name+"'", job.summary())
		}
	}
	_, err := fmt.Fprintf(c.Stdout, "%-35s %s\n", "System 'system_localhost'", running)
	return err
}

// control schedules an action. A synchronous caller waits for any action that is in the way, and for its own.
func (in *Instance) control(ctx context.Context, c *hosts.Call, verb string, synchronous bool) error {
	name, jobs := c.Args[1], in.Jobs
	if name != "all" {
		jobs = []*Job{in.Job(name)}
	}
	if jobs[0] == nil {
		return fmt.Errorf("action failed -- There is no service by that name: %s", name)
	}
	var scheduled []<-chan struct{}
	for _, job := range jobs {
		done, accepted := job.schedule(ctx, verb)
		for synchronous && !accepted {
			<-done
			done, accepted = job.schedule(ctx, verb)
		}
		if !accepted {
			return errors.New("action failed -- Other action already in progress -- please try again later")
		}
		if len(scheduled) == 0 {
			c.Changed(verb, "service", name)
		}
		scheduled = append(scheduled, done)
	}
	if synchronous {
		for _, done := range scheduled {
			<-done
		}
	}
	return nil
}
