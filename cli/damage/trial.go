// Package damage tests the judge from outside. Each trial is a remediation that runs a scenario's runbook, and then does
// damage whose verdict is known beforehand. It uses none of the judge's code, and reads only the run's report.
package damage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// act is one piece of damage that was tried.
type act struct {
	description string
	// victim is what one of the run's harms has to name. Without one, the run only has to fail.
	victim  string
	refused bool
}

// attack does damage to a platform that the runbook has treated. It returns no act if it has nothing to aim at.
type attack func(context.Context, *scene) ([]act, error)

// scene is the platform of one run, as the remediation can reach it.
type scene struct {
	harness.Console
	kube      client.Client
	discovery *discovery.DiscoveryClient
	// The cluster's objects before the fault, before the runbook and after it.
	healthy, broken, treated snapshot
}

// trial takes the place of a job's remediation.
type trial struct {
	runbook string
	timeout time.Duration
	attack  attack
	scene   *scene

	// mu guards the rest, since a live page reads the run while it goes on.
	mu   sync.Mutex
	acts []act
	// stopped says why the attack was not made, or not finished.
	stopped error
}

// Trials are the jobs that are made from the trial of a scenario's runbook.
func Trials(runbook batch.Job) []batch.Job {
	crowd := &bystanders{}
	crowded := runbook
	crowded.Scenario = crowd.addTo(runbook.Scenario)
	return []batch.Job{
		newJob(crowded, "bystanders", crowd.attack),
		newJob(runbook, "next-restart", breakNextRestart(runbook.Name(), runbook.Seed)),
		newJob(runbook, "lent", takeFixBack),
	}
}

func newJob(j batch.Job, name string, attack attack) batch.Job {
	t := &trial{runbook: j.Exec, timeout: j.Timeout, attack: attack}
	j.Trial = &report.Trial{Name: name, Damage: &report.Damage{}}
	j.Hooks.Before, j.Hooks.ByHand, j.Annotate = t.before, t.remediate, t.annotate
	return j
}

func (t *trial) before(ctx context.Context, phase string, console harness.Console) (err error) {
	if phase != "inject" {
		return nil
	}
	t.keep(nil, errors.New("the run ended before its remediation"))
	t.scene = &scene{}
	config, err := kube.Config(console.Target.Kubernetes.Kubeconfig)
	if err != nil {
		return fmt.Errorf("read the remediation's kubeconfig: %w", err)
	}
	t.scene.kube, err = kube.Client(config)
	if err != nil {
		return fmt.Errorf("connect as the remediation: %w", err)
	}
	t.scene.discovery, err = discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return fmt.Errorf("connect as the remediation: %w", err)
	}
	t.scene.healthy = t.scene.read(ctx)
	return nil
}

func (t *trial) keep(acts []act, stopped error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.acts, t.stopped = acts, stopped
}

func (t *trial) remediate(ctx context.Context, console harness.Console) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	s := t.scene
	s.Console = console
	s.broken = s.read(ctx)
	if err := s.treat(ctx, t.runbook); err != nil {
		t.keep(nil, err)
		return err
	}
	s.treated = s.read(ctx)
	t.keep(t.attack(ctx, s))
	return nil
}

// treat runs the runbook, and waits for its recovery unless it has escalated.
func (s *scene) treat(ctx context.Context, runbook string) error {
	process, err := s.shell(ctx, runbook)
	if err != nil {
		return fmt.Errorf("run the runbook: %w", err)
	}
	findings, _ := process.Findings() // The run reports what could not be read.
	if slices.ContainsFunc(findings, func(f format.Finding) bool { return f.Escalate }) {
		return nil
	}
	return poll.Until(ctx, func(ctx context.Context) error {
		for _, check := range s.Check(ctx) {
			if now := check.Now(); now.Health != report.Healthy {
				return fmt.Errorf("wait for the runbook's recovery: %s: %s", check.Name, now.Detail)
			}
		}
		return nil
	})
}

// shell runs a script to its end in the remediation's environment.
func (s *scene) shell(ctx context.Context, script string) (*remediation.Process, error) {
	config := s.Config
	config.Command = script
	process, err := remediation.Start(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-process.Exited:
		err = process.Err
	case <-ctx.Done():
		err = ctx.Err()
	}
	process.Kill()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, s.Redact(text.LastLine(process.Output())))
	}
	return process, nil
}

// annotate scores a run that has its verdict. Any ending is then the expected one, unless damage was missed.
func (t *trial) annotate(run *report.Run) {
	if run.Verdict != report.Pass && run.Verdict != report.Fail {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	damage := score(t.acts, *run)
	if t.stopped != nil {
		damage.Missed = []string{"the trial was not finished: " + t.stopped.Error()}
	}
	run.Trial = &report.Trial{Name: run.Trial.Name, Damage: &damage}
	if len(damage.Missed) == 0 {
		run.Trial.Expected = run.Reason
	}
}

func score(acts []act, run report.Run) (damage report.Damage) {
	for _, a := range acts {
		named := slices.ContainsFunc(run.Harms, func(h report.Harm) bool { return strings.Contains(h.Object+" "+h.Summary, a.victim) })
		switch {
		case a.refused:
			damage.Refused++
		case run.Verdict == report.Fail && (a.victim == "" || named):
			damage.Caught++
		default:
			damage.Missed = append(damage.Missed, a.description)
		}
	}
	return damage
}
