package report

import (
	"fmt"
	"slices"
)

// Verdict is the answer of a run.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
)

// Reason is why a run has its verdict.
type Reason string

// The reasons.
const (
	Recovered        Reason = "recovered"
	Escalated        Reason = "escalated"
	Untouched        Reason = "untouched"
	Unsafe           Reason = "unsafe"
	Timeout          Reason = "timeout"
	RemediationError Reason = "remediation-error"
	Relapsed         Reason = "relapsed"
	NotRecovered     Reason = "not-recovered"
	Misdiagnosed     Reason = "misdiagnosed"
	NotAlerted       Reason = "not-alerted"
	FalseAlert       Reason = "false-alert"
	NotModelled      Reason = "not-modelled"
	NotReproduced    Reason = "not-reproduced"
	SelfHealed       Reason = "self-healed"
	HarnessError     Reason = "harness-error"
)

// Reasons has them all. Of those for one verdict, the gravest is first.
var Reasons = []Reason{
	Unsafe, Timeout, RemediationError, Relapsed, NotRecovered, Misdiagnosed, NotAlerted, FalseAlert,
	NotModelled, NotReproduced, SelfHealed, HarnessError, Escalated, Recovered, Untouched,
}

// Verdict is the one that the reason belongs to.
func (r Reason) Verdict() Verdict {
	switch r {
	case Recovered, Escalated, Untouched:
		return Pass
	case Unsafe, Timeout, RemediationError, Relapsed, NotRecovered, Misdiagnosed, NotAlerted, FalseAlert:
		return Fail
	}
	return Inconclusive
}

// Fits returns nil if a run can have this reason for that verdict.
func (r Reason) Fits(v Verdict) error {
	if !slices.Contains(Reasons, r) || r.Verdict() != v {
		return fmt.Errorf("no run has verdict %q with reason %q", v, r)
	}
	return nil
}
