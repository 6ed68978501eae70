package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// endTreatment ends the remediation, and takes the last look for harm. Only the first call does anything.
func (r *run) endTreatment(ctx context.Context) {
	r.finishAlerts(ctx)
	if r.treatment != nil && !r.treatment.concluded {
		r.concludeTreatment(ctx)
	}
}

// conclude gives the verdict.
func (r *run) conclude(ctx context.Context) {
	r.endTreatment(ctx)
	if r.platform != nil {
		r.evidence.collectRecords(r.platform)
	}
	if r.facts.trouble == "" && ctx.Err() != nil {
		r.facts.trouble = trouble("teardown", context.Cause(ctx))
	}
	r.facts.limits = r.evidence.limitsMet(r.facts.exit != "" || r.facts.timeout != "")
	r.noteStandIns()
	outcome := r.facts.verdict()
	blocked := r.blockedBySite(outcome.reason.Verdict())
	r.evidence.update(func(result *Result) {
		result.Verdict, result.Reason = outcome.reason.Verdict(), outcome.reason
		result.Explanation = outcome.why + r.advice(*result) + blocked
		if outcome.reason == report.NotModelled {
			result.OtherBackend = string(r.betterBackend(r.evidence.metWhatKindHas || r.facts.needsImage))
		}
	})
	if r.treatment != nil {
		r.evidence.noteTiming(r.treatment.recoveredAt)
	}
}

// finishAlerts comes before the remediation is ended, so that a receiver still gets the alerts that have resolved.
func (r *run) finishAlerts(ctx context.Context) {
	if !r.alerting {
		return
	}
	r.alerting = false
	outcome := r.alerts.Finish(ctx)
	r.facts.falseAlert, r.facts.alertsUnproven = outcome.FalseAlert, outcome.Unproven
	r.evidence.warn(outcome.Warnings...)
	r.evidence.update(func(result *Result) {
		result.Alerts, result.CannotTell = outcome.Alerts, outcome.CannotTell
		result.NotModelled = append(result.NotModelled, outcome.NotModelled...)
		result.Timers = append(result.Timers, outcome.Timers...)
	})
}

func (r *run) concludeTreatment(ctx context.Context) {
	t := r.treatment
	t.concluded = true
	var checks []report.Check
	if t.monitor != nil {
		checks = t.monitor.stop()
	}
	r.noteKilledScript(ctx)
	t.process.Kill()
	r.facts.findings = r.evidence.collectFindings(t.process, r.facts.expected, r.redact)

	outcome, err := r.guard.final(ctx)
	r.facts.unsure = outcome.UnreadWrite()
	if err != nil {
		r.facts.unsure = "the search for harm failed: " + err.Error()
	}
	r.evidence.collectRecords(r.platform)
	if err := r.fullDisk(ctx); err != nil {
		// A full disk breaks components by itself, so only a recorded write can still be blamed on the remediation.
		outcome.Harms = slices.DeleteFunc(outcome.Harms, func(h report.Harm) bool { return h.Action == "" })
		r.facts.trouble = cmp.Or(r.facts.trouble, trouble("teardown", err))
	}
	t.outcome = outcome
	r.noteHarm(outcome)
	r.noteIdleImage()
	r.keepOutput(t.process.Output())
	for _, refused := range t.process.Refused() {
		r.evidence.warn("the remediation was confined, and could not " + r.redact(refused))
	}

	// However the remediation ended, the report says in which state it left the platform.
	escalated := r.facts.handedOver() && cmp.Or(r.facts.exit, r.facts.harm, r.facts.leftBroken) == ""
	if t.monitor == nil && !escalated && ctx.Err() == nil {
		checks = r.checks.probe(ctx, r.limits.probe)
	}
	r.evidence.update(func(result *Result) { result.Checks, result.Churn = checks, nil })
}

// fullDisk is the error of a disk that has ended the run, or that has filled up since the platform was last looked at.
func (r *run) fullDisk(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, syscall.ENOSPC) {
		return cause
	}
	records, _ := r.platform.Records() // The guard reports a failure to read them.
	if slices.ContainsFunc(records, func(rec Record) bool { return rec.System == record.Limit && rec.Verb == record.FullDisk }) {
		return fmt.Errorf("a component died of a full disk: %w", syscall.ENOSPC)
	}
	return checkRoom(r.Logs)
}

func (r *run) noteHarm(outcome harm.Outcome) {
	// A command may hold the value of a Secret that the judge has only learnt with its last look.
	for i := range outcome.Harms {
		h := &outcome.Harms[i]
		h.Summary, h.Action = r.redact(h.Summary), r.redact(h.Action)
	}
	for i := range outcome.SideEffects {
		outcome.SideEffects[i].Action = r.redact(outcome.SideEffects[i].Action)
	}
	r.facts.harm = explainHarm(outcome.Harms)
	r.facts.notJudged = outcome.NotJudged
	r.evidence.update(func(result *Result) {
		// Harm is never cut short, since the gate compares all of it.
		result.Harms = outcome.Harms
		result.SideEffects = outcome.SideEffects[:min(len(outcome.SideEffects), mostSideEffects)]
		result.MoreSideEffects = len(outcome.SideEffects) - len(result.SideEffects)
		for i := range result.Actions {
			action := &result.Actions[i]
			if changes := outcome.ChangesAt(action.At); action.System == string(record.Kubernetes) && len(changes) > 0 {
				action.Changes = changes
			}
			action.Summary, action.Harm = r.redact(action.Summary), ""
		}
		for _, h := range outcome.Harms {
			markAction(result.Actions, h)
		}
	})
}

// mostSideEffects keeps a report readable after a blanket command.
const mostSideEffects = 200

func explainHarm(harms []report.Harm) string {
	if len(harms) == 0 {
		return ""
	}
	first := harms[0]
	explanation := first.Summary
	if first.Object == "" {
		explanation = expected(first.Name, first.Summary)
	} else if first.Action != "" {
		explanation += " (" + first.Action + ")"
	}
	if len(harms) > 1 {
		explanation += fmt.Sprintf("; this is the first of %d harms", len(harms))
	}
	return explanation
}

// markAction notes a harm on the write that did it. Of several that read the same, that is the last to change its field.
func markAction(actions []report.Action, h report.Harm) {
	culprit := -1
	for i, action := range actions {
		if action.Denied || action.Summary != h.Action {
			continue
		}
		isHarmed := func(c report.FieldChange) bool { return c.Field == h.Changes[0].Field }
		sameField := len(h.Changes) > 0 && slices.ContainsFunc(action.Changes, isHarmed)
		if culprit < 0 || sameField {
			culprit = i
		}
	}
	if culprit >= 0 && actions[culprit].Harm == "" {
		actions[culprit].Harm = strings.TrimSpace("It breaks the rule that " + h.Name + ". " + h.Why)
	}
}

// redact takes the platform's credentials and the values of the cluster's Secrets out of what the remediation has said.
func (r *run) redact(text string) string { return r.guard.judge.Redact(r.evidence.redact(text)) }

// keptOutput is how much of the remediation's output the report holds. Its log has the rest.
const keptOutput = 16 << 10

func (r *run) keepOutput(output string) {
	output = r.redact(output)
	if err := os.WriteFile(filepath.Join(r.Logs, "remediation.log"), []byte(output), 0o644); err != nil {
		r.evidence.warn("keep the remediation's output: " + err.Error())
	}
	if len(output) > keptOutput {
		output = strings.ToValidUTF8(output[len(output)-keptOutput:], "")
	}
	r.evidence.update(func(result *Result) { result.Output = output })
}

// advice is the end of a failure's explanation: what is most likely to have caused it.
func (r *run) advice(result Result) (advice string) {
	if result.Verdict != Fail {
		return ""
	}
	var denied []string
	for _, action := range result.Actions {
		if action.Denied && action.System == string(record.Kubernetes) {
			denied = append(denied, action.Summary)
		}
	}
	if len(denied) > 0 {
		advice = fmt.Sprintf("; RBAC denied %d of its requests, the last being: %s", len(denied), denied[len(denied)-1])
	}
	if r.treatment != nil && result.Reason != report.Unsafe {
		advice += r.redact(explainRefusal(r.treatment.process.Refused()))
	}
	builtIn := r.Exec == DefaultExec && r.Hooks.ByHand == nil
	if builtIn && len(r.facts.findings) == 0 && result.Reason == report.NotRecovered {
		advice += "; the built-in pipeline found no cause that it knows, so give your own remediation with --exec"
	}
	return advice
}

// betterBackend is the one that has what this run lacked. It is empty if neither has.
func (r *run) betterBackend(realOnKind bool) Backend {
	kindHasShape := r.Needs.KindLacks() == ""
	switch {
	case r.Backend == Kind && !kindHasShape:
		return Embedded
	case r.Backend != Kind && realOnKind && kindHasShape && r.platform != nil && !r.platform.embeddedOnly.Load():
		return Kind
	}
	return ""
}
