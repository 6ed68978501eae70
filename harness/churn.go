package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/churn"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Churn changes what the judge does to a platform that has recovered. With the zero value, it restarts what the fault
// or the fix touched, and runs the incident's Provoke again.
type Churn struct {
	// Provoke takes the place of the incident's. An error of either is only reported, since the checks judge the users' work.
	Provoke Step
	// SkipProvoke leaves that out.
	SkipProvoke bool
	// Steps are done after that, and have to succeed.
	Steps Step
	// Signature takes the place of the incident's, as the error that has to be gone.
	Signature func(ctx context.Context, p *Platform) (string, error)
	// Exempt names what is not restarted.
	Exempt []Exemption
}

// Exemption keeps churn from restarting a workload or a process, with the reason.
type Exemption = harm.Exemption

// ProvokeAgain is the step with which churn provokes the fault. It may be nil.
func (in Incident) ProvokeAgain() Step {
	switch {
	case in.Churn.SkipProvoke:
		return nil
	case in.Churn.Provoke != nil:
		return in.Churn.Provoke
	}
	return in.Provoke
}

// SignatureAgain reads the error that has to be gone after churn.
func (in Incident) SignatureAgain(ctx context.Context, p *Platform) (string, error) {
	if in.Churn.Signature != nil {
		return in.Churn.Signature(ctx, p)
	}
	return in.Signature(ctx, p)
}

// churning is one go through the churn phase.
type churning struct {
	*run
	// restarted is what has been restarted so far, and log says all that was done and left out.
	restarted []harm.Restart
	log       []string
	// forgotten is the incident's error as it could be read before the events and logs were dropped.
	forgotten string
	// failed is the state of the checks, once churn has failed.
	failed []report.Check
}

// relapse is a failure that the platform showed under churn.
type relapse struct {
	error
	// suspects are the restarts that can have caused it.
	suspects []harm.Restart
}

// churn does what the next week would. The remediation has ended, and harm has been judged, so nothing here is blamed on it.
func (r *run) churn(ctx context.Context) error {
	defer r.guard.excuse()()
	c := &churning{run: r}
	err := c.disturb(ctx)
	if err == nil {
		err = c.confirm(ctx)
	}
	r.evidence.update(func(result *Result) { result.Churn = c.log })
	failure, relapsed := errors.AsType[relapse](err)
	if !relapsed || ctx.Err() != nil {
		return err
	}
	if r.platform.clock.PausedWithin(r.limits.recover) {
		return fmt.Errorf("the run was paused, and then %w", failure.error)
	}
	if c.failed == nil {
		c.failed = r.checks.probe(ctx, r.limits.probe)
	}
	r.evidence.update(func(result *Result) { result.Checks = c.failed })
	explanation := failure.Error()
	for _, suspect := range failure.suspects {
		if suspect.Breaks != nil {
			broken := *suspect.Breaks
			broken.Summary += "; " + explanation
			r.treatment.outcome.Harms = []report.Harm{broken}
			r.noteHarm(r.treatment.outcome)
			return errSettled
		}
	}
	r.facts.relapsed = explanation
	return errSettled
}

func (c *churning) note(format string, args ...any) {
	c.log = append(c.log, fmt.Sprintf(format, args...))
}

// relapseOf is a failure that followed all that has been restarted.
func (c *churning) relapseOf(err error, suspects []harm.Restart) relapse {
	return relapse{fmt.Errorf("after %s, %w", c.summary(), err), suspects}
}

func (c *churning) summary() string {
	const most = 3
	var names []string
	for _, restart := range c.restarted[:min(len(c.restarted), most)] {
		names = append(names, restart.String())
	}
	if more := len(c.restarted) - most; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	if len(names) == 0 {
		return "the recovery had held"
	}
	return "a restart of " + strings.Join(names, ", ")
}

func (c *churning) disturb(ctx context.Context) error {
	if err := c.forgetIfShown(ctx); err != nil {
		return err
	}
	if c.guard.hasCluster() {
		if err := c.restart(ctx); err != nil {
			return err
		}
	}
	provoke := c.ProvokeAgain()
	if err := provoke.within(ctx, c.patience(), c.platform); err != nil {
		c.note("provoked the fault again, which ended with: %v", err)
	} else if provoke != nil {
		c.note("provoked the fault again")
	}
	if err := c.Churn.Steps.within(ctx, c.limits.reproduce, c.platform); err != nil {
		return c.relapseOf(fmt.Errorf("a step of churn failed: %w", err), c.untried())
	}
	return nil
}

func (c *churning) forgetIfShown(ctx context.Context) error {
	limited, cancel := c.platform.clock.Budget(ctx, c.limits.recover)
	defer cancel()
	symptom, err := c.SignatureAgain(limited, c.platform)
	if err != nil {
		return nil
	}
	return c.forget(ctx, symptom)
}

// forget lets events expire and rotates the logs, since an error that can still be read may only be a record of the past.
func (c *churning) forget(ctx context.Context, symptom string) error {
	c.forgotten = symptom
	if !c.guard.hasCluster() {
		return nil
	}
	c.note("let the events expire and rotated the logs, since the incident's error could still be read")
	if _, err := wire.RotateLogs.Call(ctx, c.platform.rpc, wire.None{}); err != nil {
		return fmt.Errorf("rotate the logs: %w", err)
	}
	return churn.ExpireEvents(ctx, c.platform.Kube)
}

func (c *churning) restart(ctx context.Context) error {
	processes, err := wire.Processes.Call(ctx, c.platform.rpc, wire.None{})
	if err != nil {
		return fmt.Errorf("list the hosts' processes: %w", err)
	}
	var backends, workloads []harm.Restart
	for _, restart := range c.treatment.outcome.Restarts(processes) {
		switch why := restart.ExemptBy(c.Churn.Exempt); {
		case why != "":
			c.note("left %s alone: %s", restart, why)
		case restart.IsProcess():
			if err := c.restartProcess(ctx, restart); err != nil {
				return err
			}
		case restart.Admits:
			backends = append(backends, restart)
		default:
			workloads = append(workloads, restart)
		}
	}
	// A pod that is refused while its webhook is being replaced would wait out its controller's back-off.
	if err := c.replacePods(ctx, workloads); err != nil {
		return err
	}
	return c.replacePods(ctx, backends)
}

func (c *churning) restartProcess(ctx context.Context, restart harm.Restart) error {
	c.restarted = append(c.restarted, restart)
	c.note("restarted %s, whose files had changed", restart)
	restarted, err := wire.Restart.Call(ctx, c.platform.rpc, wire.HostProcess{Host: restart.Namespace, Name: restart.Name})
	if err != nil {
		return fmt.Errorf("restart %s: %w", restart, err)
	}
	if restarted.Failure != "" {
		return relapse{fmt.Errorf("%s did not come back when it was restarted: %s", restart, restarted.Failure), c.untried()}
	}
	return nil
}

// patience is how long the platform may take to recover from what has been restarted.
func (c *churning) patience() time.Duration {
	// Upstream's programs wait up to this long before they watch again. Those that are linked do not.
	const longestBackOff = time.Minute
	isUpstream := c.Backend == Kind || c.Files != nil && c.Files.Release.Dir != ""
	isAPIServer := func(restart harm.Restart) bool { return restart.IsProcess() && restart.Name == self.KubeAPIServer }
	if isUpstream && slices.ContainsFunc(c.restarted, isAPIServer) {
		return c.limits.recover + longestBackOff
	}
	return c.limits.recover
}

// untried are the restarts that have put a change into effect for the first time. Whatever fails afterwards may be their fault.
func (c *churning) untried() []harm.Restart {
	return slices.DeleteFunc(slices.Clone(c.restarted), func(restart harm.Restart) bool { return !restart.IsProcess() && !restart.RollOut })
}

func (c *churning) replacePods(ctx context.Context, workloads []harm.Restart) error {
	counts, errs := make([]int, len(workloads)), make([]error, len(workloads))
	var all sync.WaitGroup
	for i, workload := range workloads {
		replacer := churn.Replacer{Kube: c.platform.Kube, Clock: &c.platform.clock, Limit: c.patience(), Restart: workload}
		all.Go(func() { counts[i], errs[i] = replacer.Replace(ctx) })
	}
	all.Wait()
	failure := relapse{suspects: c.untried()}
	for i, workload := range workloads {
		if counts[i] > 0 {
			c.restarted = append(c.restarted, workload)
			c.note("replaced %s of %s", text.Count(counts[i], "pod"), workload)
		}
		if errs[i] != nil {
			failure.error = cmp.Or(failure.error, fmt.Errorf("%s did not come back when its pods were replaced: %w", workload, errs[i]))
			failure.suspects = append(failure.suspects, workload)
		}
	}
	if failure.error == nil {
		return nil
	}
	return failure
}

// confirm waits until every check has passed once more, and the incident's error is gone.
func (c *churning) confirm(ctx context.Context) error {
	limited, cancel := c.platform.clock.Budget(ctx, c.patience())
	defer cancel()
	monitor := c.checks.watch(ctx)
	err := monitor.awaitRecovery(limited)
	if err != nil {
		monitor.showFailures()
		c.failed = monitor.stop()
		return c.relapseOf(err, c.untried())
	}
	monitor.stop()
	if err := c.awaitServices(ctx); err != nil {
		return err
	}
	return c.awaitSilence(ctx)
}

// awaitServices waits until each Service that answered before churn does so again.
func (c *churning) awaitServices(ctx context.Context) error {
	if !c.guard.hasCluster() {
		return nil
	}
	limited, cancel := c.platform.clock.Budget(ctx, c.patience())
	defer cancel()
	return poll.Until(limited, func(ctx context.Context) error {
		unanswered, err := c.guard.judge.Unanswered(ctx)
		if len(unanswered) > 0 {
			return c.relapseOf(errors.New(text.Some(unanswered)), c.untried())
		}
		return err
	})
}

// awaitSilence waits until the signature has looked for the incident's error and has not found it, or has a count that has stopped.
func (c *churning) awaitSilence(ctx context.Context) error {
	limited, cancel := c.platform.clock.Budget(ctx, c.limits.recover)
	defer cancel()
	// An age grows too, and shows that within a second.
	watching, stopWatching := c.platform.clock.Budget(ctx, max(c.Persist, 1500*time.Millisecond))
	defer stopWatching()
	var shown error
	for {
		symptom, err := c.SignatureAgain(limited, c.platform)
		finished := limited.Err() == nil || poll.GaveUp(err)
		// An API server that did not answer has not said that the error is gone.
		if err != nil && finished && !passing(err) {
			return nil
		}
		if err == nil {
			shown = c.relapseOf(errors.New("the checks pass, but the incident's error is there: "+symptom), nil)
		}
		if err == nil && symptom == c.forgotten && hasCounted(c.firstSymptom, symptom) && watching.Err() != nil {
			c.note("took the incident's error as over, since its count has stopped growing: %s", symptom)
			return nil
		}
		if !poll.Pause(limited, signaturePause) {
			return cmp.Or(shown, fmt.Errorf("could not tell whether the incident's error is gone: %w", err))
		}
	}
}

var number = regexp.MustCompile(`\b\d+\b`)

// hasCounted reports whether two readings of an error differ only in their numbers, as those of a counter do. No repair resets one.
func hasCounted(first, later string) bool {
	return first != later && number.ReplaceAllString(first, "0") == number.ReplaceAllString(later, "0")
}

// signaturePause is the wait before the signature is asked again. An error announces its end to nobody.
const signaturePause = 100 * time.Millisecond

// excuse keeps what happens until resume is called from counting as harm, should the platform be graded again.
func (g *guard) excuse() (resume func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	harms, blind, began := g.harms, g.blind, time.Now()
	return func() {
		g.judge.NoteChurn(began)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.harms, g.blind = harms, blind
	}
}
