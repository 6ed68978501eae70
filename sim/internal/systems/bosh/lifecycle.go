package bosh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// PostStartLimit is how long the etcd job's post-start script polls its member. Production waits 120 s.
const PostStartLimit = 500 * time.Millisecond

func (d *Deployment) stop(t *task, instances []*Instance) error {
	for _, in := range instances {
		t.say("Stopping instance %s/%s (%d)", in.Group, in.ID, in.Index)
		if err := in.set(d.ctx, false); err != nil {
			return err
		}
	}
	return nil
}

func (d *Deployment) restart(t *task, in *Instance, recreate bool) error {
	if err := d.stop(t, []*Instance{in}); err != nil {
		return err
	}
	if recreate {
		t.say("Recreating instance %s/%s (%d)", in.Group, in.ID, in.Index)
		if err := d.recreate(in); err != nil {
			return err
		}
	}
	return d.start(t, []*Instance{in})
}

// recreate stands for a new VM, which keeps the persistent disk and gets its configuration anew from the manifest.
func (d *Deployment) recreate(in *Instance) error {
	in.Disk.Reset()
	switch {
	case in.Group == "master" && d.Render != nil:
		return errors.Join(d.Etcd.Members[in.Index].Reinstall(), d.Render(in.Index))
	case in.Group == "master":
		return d.Etcd.Members[in.Index].Reinstall()
	case d.PowerOn != nil:
		return d.PowerOn(in.Index)
	}
	return nil
}

// start validates the masters before it starts any worker.
func (d *Deployment) start(t *task, instances []*Instance) error {
	for _, in := range instances {
		if in.Group == "master" {
			_ = in.set(d.ctx, true) // The post-start script reports a job that did not come up.
		}
	}
	for _, in := range d.Masters {
		if !slices.Contains(instances, in) && instances[len(instances)-1].Group == "master" {
			continue
		}
		t.say("L executing post-start: master/%s (%d)", in.ID, in.Index)
		if err := d.postStart(in.Index); err != nil {
			t.say("post-start.stderr.log: %v", err)
			//nolint:staticcheck // The director's words.
			return fmt.Errorf("Action Failed get_task: Task %s result: 1 of 5 post-start scripts failed. "+
				"Failed Jobs: etcd. Successful Jobs: bosh-dns, kubernetes-roles, kube-apiserver, pks-nsx-t-ncp.",
				site.UUID(d.Site.Seed, fmt.Sprint(t.id)))
		}
	}
	for _, in := range instances {
		if in.Group == "worker" {
			t.say("Starting instance worker/%s (%d)", in.ID, in.Index)
			if err := in.set(d.ctx, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// postStart lets a probe that is under way finish, so that a busy machine does not fail a healthy member.
func (d *Deployment) postStart(member int) error {
	return poll.Within(d.ctx, PostStartLimit, func(context.Context) error { return d.EtcdHealth(d.ctx, member) })
}

// resume stands for the start-up that is still owed: it is tried again once every post-start would pass.
func (d *Deployment) resume(instances []*Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.held {
		return
	}
	d.held = true
	go func() {
		for poll.Pause(d.ctx, 200*time.Millisecond) {
			sick := slices.ContainsFunc(d.Masters, func(in *Instance) bool { return d.EtcdHealth(d.ctx, in.Index) != nil })
			var workers []*Instance
			for _, in := range instances {
				if in.Group == "worker" {
					workers = append(workers, in)
				}
			}
			if len(workers) == 0 || !sick && d.run("start "+d.Name, io.Discard, func(t *task) error { return d.start(t, workers) }) == nil {
				break
			}
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.held = false
	}()
}
