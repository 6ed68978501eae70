// Package survey runs the rules, folds symptoms under what explains them, and shows the result.
package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/changes"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
)

// Survey is one look at a platform.
type Survey struct {
	Systems *access.Systems
	// Diagnoses are in the order of their rules, so each comes after those that it depends on.
	Diagnoses []plan.Diagnosis
	// Pending is what would be a finding once its grace period is over.
	Pending []plan.Diagnosis
	// Latest has the cluster's last changes, if there is no diagnosis and Study was asked for them.
	Latest     []plan.Change
	Checked    []string
	NotChecked []Gap
	// Missed has an entry for each rule that was run, with what that rule could not look at.
	Missed map[format.Cause][]Gap
}

// Gap is a system, or a part of one, about which nothing is known.
type Gap struct {
	System string `json:"system"`
	Reason string `json:"reason"`
	// Configured is false if the target gives no way to look at it.
	Configured bool `json:"configured"`
	// Undecided is true if all could be read, and it did not settle the question.
	Undecided bool `json:"-"`
}

// lateReport is how long a rule may take to report what it had found when its time ran out.
const lateReport = 500 * time.Millisecond

// longestText limits evidence and reasons, which quote other systems.
const longestText = 2000

// result is what one rule returned.
type result struct {
	rule  rule.Rule
	found []plan.Diagnosis
	err   error
}

// settles reports whether the rule's findings answer a question about a system.
func (r result) settles(question plan.Undecided, system rule.System) bool {
	explains := r.rule.Cause == question.ExplainedBy.Cause && r.names(question.ExplainedBy.Subject)
	return explains || r.rule.System == system && r.names(question.Subject)
}

func (r result) names(subject string) bool {
	return slices.ContainsFunc(r.found, func(d plan.Diagnosis) bool { return d.Names(subject) })
}

// Take runs the rules side by side, so that a system that hangs holds up no other.
func Take(ctx context.Context, systems *access.Systems, list []rule.Rule, limit time.Duration) Survey {
	return Study(ctx, systems, list, limit, NoChanges)
}

// Depth says for what a survey looks for changes.
type Depth int

// The depths. A rule that has found a cause has said what to do, so heal spares the time for that cause's suspects.
const (
	NoChanges Depth = iota
	ChangesOfSymptoms
	AllChanges
)

// changesLimit keeps suspects, which only add to a finding, from holding up the findings about an API server that is struggling.
const changesLimit = 5 * time.Second

// Study is Take, and then looks for the changes that came before the findings.
func Study(ctx context.Context, systems *access.Systems, list []rule.Rule, limit time.Duration, depth Depth) Survey {
	systems.AwaitLogin(ctx)
	looking, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	view := systems.Look(looking)
	s := conclude(systems, run(ctx, looking, view, list, limit))
	if depth == NoChanges || looking.Err() != nil {
		return s
	}
	defer time.AfterFunc(changesLimit, cancel).Stop()
	s.addChanges(looking, view, depth)
	return s
}

func (s *Survey) addChanges(ctx context.Context, view *access.View, depth Depth) {
	var platform, others []*plan.Diagnosis
	for i, d := range s.Diagnoses {
		switch {
		case depth == ChangesOfSymptoms && !rules.Find(d.Cause()).Symptom:
		case d.Workload:
			others = append(others, &s.Diagnoses[i])
		default:
			platform = append(platform, &s.Diagnoses[i])
		}
	}
	if depth == AllChanges {
		for i := range s.Pending[:min(len(s.Pending), pendingShown)] {
			others = append(others, &s.Pending[i])
		}
		if len(s.Diagnoses)+len(s.Pending) == 0 {
			s.Latest = changes.Latest(ctx, view)
		}
	}
	changes.Add(ctx, view, append(platform, others...))
}

func conclude(systems *access.Systems, results []result) Survey {
	s := Survey{Systems: systems, Checked: []string{}, NotChecked: []Gap{}, Missed: map[format.Cause][]Gap{}}
	var seen []rule.System
	for _, r := range results {
		if !slices.Contains(seen, r.rule.System) {
			seen = append(seen, r.rule.System)
			s.account(r.rule.System, results)
		}
	}
	var found, pending []finding
	for _, r := range results {
		for _, d := range r.found {
			d.System, d.Unseen = string(r.rule.System), s.unseen(r.err)
			d.Findings = slices.Clone(d.Findings)
			for i := range d.Findings {
				d.Findings[i].Evidence = s.quote(d.Findings[i].Evidence)
			}
			switch {
			case len(d.Findings) == 0:
			case d.Pending:
				pending = append(pending, finding{d, r.rule})
			default:
				found = append(found, finding{d, r.rule})
			}
		}
	}
	for _, p := range pending {
		if !slices.ContainsFunc(found, func(f finding) bool { return f.explains(p) || slices.ContainsFunc(f.Chain, p.hasSubject) }) {
			s.Pending = append(s.Pending, p.Diagnosis)
		}
	}
	s.Diagnoses = fold(found)
	s.accountForCapture()
	return s
}

// run gives the rules looking, which ends at the limit.
func run(ctx, looking context.Context, view *access.View, list []rule.Rule, limit time.Duration) []result {
	waiting, stopWaiting := context.WithTimeout(ctx, limit+lateReport)
	defer stopWaiting()
	answers := make([]chan result, len(list))
	for i, r := range list {
		answers[i] = make(chan result, 1)
		go func() { answers[i] <- detect(looking, view, r) }()
	}
	results := make([]result, len(list))
	for i, r := range list {
		results[i] = result{rule: r, err: fmt.Errorf("no answer within %s", limit)}
		select {
		case results[i] = <-answers[i]:
		case <-waiting.Done():
			if len(answers[i]) > 0 {
				results[i] = <-answers[i]
			}
		}
	}
	return results
}

func detect(ctx context.Context, view *access.View, r rule.Rule) (answer result) {
	answer.rule = r
	defer rule.Recover(&answer.err)
	answer.found, answer.err = r.Detect(ctx, view)
	return answer
}

// account lists a system as checked if one of its rules had its evidence, and none failed to read it.
func (s *Survey) account(system rule.System, results []result) {
	var looked, failed bool
	var absent []Gap
	var lacking []string
	for _, r := range results {
		if r.rule.System != system {
			continue
		}
		present := true
		var missed []Gap
		for _, err := range rule.Flatten(r.err) {
			question, undecided := errors.AsType[plan.Undecided](err)
			if undecided && slices.ContainsFunc(results, func(r result) bool { return r.settles(question, system) }) {
				continue
			}
			gap := Gap{System: string(system), Reason: s.quote(err.Error()), Undecided: undecided}
			_, partly := errors.AsType[plan.Unseen](err)
			if what, uncaptured := errors.AsType[access.NotCaptured](err); uncaptured {
				present, lacking = false, append(lacking, string(what))
				continue
			}
			if !partly && errors.Is(err, access.ErrNotConfigured) {
				present = false
				absent, missed = append(absent, gap), append(missed, gap)
				continue
			}
			gap.Configured = !partly
			failed = failed || !partly
			missed = append(missed, gap)
			s.addGap(gap)
		}
		s.Missed[r.rule.Cause] = missed
		looked = looked || present || len(r.found) > 0
	}
	if len(lacking) > 0 {
		s.addGap(Gap{System: string(system), Reason: s.quote(access.NotCaptured(strings.Join(rule.Distinct(lacking), "; ")).Error())})
	}
	switch {
	case !looked && len(lacking) == 0:
		s.addGap(absent[0])
	case looked && !failed:
		s.Checked = append(s.Checked, string(system))
	}
}

// accountForCapture lists what a capture has only in part, and the files of it that were skipped.
func (s *Survey) accountForCapture() {
	if s.Systems.Capture == nil {
		return
	}
	if partial := s.Systems.PartlyCaptured(); len(partial) > 0 {
		reason := "objects that it may have left out, of the kinds " + text.Some(partial)
		if slices.Contains(partial, "Pod") {
			namespaces := len(s.Systems.Capture.Namespaces(capture.Pods))
			reason = fmt.Sprintf("what is outside the %s whose pods it has, and other %s", text.Count(namespaces, "namespace"), reason)
		}
		s.addGap(Gap{System: "capture", Reason: s.quote(reason)})
	}
	if problems := s.Systems.Capture.Problems; len(problems) > 0 {
		reason := fmt.Sprintf("%s could not be read, the first being %s", text.Count(len(problems), "part"), problems[0])
		s.addGap(Gap{System: "capture", Reason: s.quote(reason), Configured: true})
	}
	if len(s.Checked) == 0 {
		s.addGap(Gap{System: "capture", Reason: "it has nothing that doctor can judge", Configured: true})
	}
}

// unseen lists the parts of a rule's error that are no failure.
func (s *Survey) unseen(joined error) (reasons []string) {
	for _, err := range rule.Flatten(joined) {
		if _, partly := errors.AsType[plan.Unseen](err); partly {
			reasons = append(reasons, s.quote(err.Error()))
		}
	}
	return rule.Distinct(reasons)
}

func (s *Survey) addGap(gap Gap) {
	if !slices.Contains(s.NotChecked, gap) {
		s.NotChecked = append(s.NotChecked, gap)
	}
}

// quote redacts before it shortens, so that no part of a secret is left at the cut.
func (s *Survey) quote(words string) string { return text.Clip(s.Systems.Redact(words), longestText) }

// Incomplete is true if a configured system could not be checked.
func (s Survey) Incomplete() bool {
	return slices.ContainsFunc(s.NotChecked, func(g Gap) bool { return g.Configured })
}

// Unexplained is true if a configured system could not be checked, and no diagnosis says why.
func (s Survey) Unexplained() bool {
	return slices.ContainsFunc(s.NotChecked, func(g Gap) bool {
		explains := func(d plan.Diagnosis) bool { return d.HidesSystem && d.System == g.System }
		return g.Configured && !slices.ContainsFunc(s.Diagnoses, explains)
	})
}

// Failing is true if the platform has a finding. A tenant's finding counts only if workloads is set.
func (s Survey) Failing(workloads bool) bool {
	return slices.ContainsFunc(s.Diagnoses, func(d plan.Diagnosis) bool { return workloads || !d.Workload })
}

// Depends reports whether the plan of later has to wait for the plan of earlier. It is true for a cause that has no rule.
func Depends(later, earlier plan.Diagnosis) bool {
	waits, first := rules.Find(later.Cause()), rules.Find(earlier.Cause())
	if waits.Detect == nil || first.Detect == nil {
		return true
	}
	return !earlier.Workload && waits.Needs(first)
}
