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

// settle waits until monit has no action pending.
func (in *Instance) settle(ctx context.Context) {
	for _, job := range in.Jobs {
		if action := job.pending.Load(); action != nil {
			select {
			case <-action.done:
			case <-ctx.Done():
			}
		}
	}
}

// monit needs root and acts in the background. Only a scenario's own steps wait for it.
func (in *Instance) monit(ctx context.Context, c *hosts.Call) error {
	if c.User() != "root" {
		return errors.New("cannot open the control file '/var/vcap/bosh/etc/monitrc' -- Permission denied")
	}
	if len(c.Args) == 0 {
		return errors.New(monitUsage)
	}
	if _, err := c.Options().Parse(); err != nil {
		return err
	}
	switch verb := c.Args[0]; verb {
	case "summary":
		return in.summarize(c)
	case "status":
		return in.showStatus(c)
	case "start", "stop", "restart":
		if len(c.Args) != 2 {
			return errors.New(monitUsage)
		}
		return in.control(ctx, c, verb, !c.ByOperator())
	default:
		return c.Unknown(verb)
	}
}

const monitUsage = "usage: monit summary | start NAME | stop NAME | restart NAME"

func (in *Instance) greet(c *hosts.Call) {
	fmt.Fprintf(c.Stdout, "The Monit daemon 5.2.5 uptime: %dm \n\n", int(time.Since(in.Booted()).Minutes()))
}

// showStatus leaves out what the processes use, which is not modelled.
func (in *Instance) showStatus(c *hosts.Call) error {
	in.greet(c)
	for _, job := range in.Jobs {
		monitoring := "monitored"
		if job.Status() == hosts.Stopped {
			monitoring = job.State()
		}
		fmt.Fprintf(c.Stdout, "Process '%s'\n  %-33s %s\n  %-33s %s\n", job.Name, "status", job.summary(), "monitoring status", monitoring)
		if pid, since := job.Process(); job.Status() == hosts.Running {
			fmt.Fprintf(c.Stdout, "  %-33s %d\n  %-33s %dm \n", "pid", pid, "uptime", int(time.Since(since).Minutes()))
		}
		fmt.Fprintln(c.Stdout)
	}
	c.Omits("the memory and processor time in monit status")
	return nil
}

func (in *Instance) summarize(c *hosts.Call) error {
	in.greet(c)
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
	if name != "all" && jobs[0].Start == nil {
		c.NoEffect("starting or stopping " + name)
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
