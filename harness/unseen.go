package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/judge/procs"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file keeps a pass from resting on something that the run has not seen.

// unfinishedScript describes one of the remediation's background scripts that is still running, here or on a host.
func (r *run) unfinishedScript(ctx context.Context) string {
	describe := func(args []string) string { return text.Clip(r.redact(strings.Join(args, " ")), 200) }
	if scripts := r.treatment.process.Scripts(); len(scripts) > 0 {
		return describe(scripts[0])
	}
	if !r.guard.hasCluster() {
		return ""
	}
	jobs, _ := wire.HostJobs.Call(ctx, r.platform.rpc, wire.None{}) // A platform that has gone ends the run by itself.
	for _, job := range jobs {
		// The shell or the sudo around a command has that command among its own arguments.
		isPartOf := func(other *wire.HostJob) bool {
			return other.Host == job.Host && procs.Follows(other.Args) && strings.Contains(strings.Join(job.Args, " "), other.Args[0])
		}
		if !slices.ContainsFunc(jobs, isPartOf) {
			return describe(job.Args) + ", on " + job.Host
		}
	}
	return ""
}

// awaitBackgroundJobs waits for what the remediation has left running, since one of those may undo the fix.
func (r *run) awaitBackgroundJobs(ctx context.Context) {
	allow, limit := r.platform.clock.Budget, r.limits.linger
	if r.control() && r.Daemon {
		allow = r.platform.clock.Timeout
		if r.ControlWatch > 0 {
			limit = r.ControlWatch
		}
	}
	waiting, cancel := allow(ctx, limit)
	defer cancel()
	for r.mayStillAct(ctx) && !r.guard.harmed() {
		if !poll.Pause(waiting, 100*time.Millisecond) {
			return
		}
	}
}

func (r *run) mayStillAct(ctx context.Context) bool {
	if r.Daemon {
		return r.treatment.process.Lingers()
	}
	return r.unfinishedScript(ctx) != ""
}

// noteKilledScript is called just before the remediation's processes are ended. A daemon is meant to be running then.
func (r *run) noteKilledScript(ctx context.Context) {
	if r.Daemon {
		return
	}
	if script := r.unfinishedScript(ctx); script != "" {
		r.facts.unseen = fmt.Sprintf("the remediation left a script running that had to be killed, so what it would have done is "+
			"unknown: %s (have the remediation wait for it, or give --daemon)", script)
	}
}

// noteIdleImage is for the embedded backend, where a foreign image is not pulled.
func (r *run) noteIdleImage() {
	if r.Backend == Kind {
		return
	}
	rules := r.spec().Local.Images
	image := r.treatment.outcome.IdleImage(func(container *corev1.Container) bool {
		runs := func(rule wire.ImageRule) bool { return fixture.MatchImage(rule.Image, container.Image) }
		return fixture.Idles(container) && !slices.ContainsFunc(rules, runs)
	})
	if image != "" {
		r.facts.unseen = "the checks pass, but " + image + " (run it on kind, or say in a site file what runs for the image)"
		r.facts.needsImage = true
	}
}
