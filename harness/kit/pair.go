package kit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing/fstest"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Both is two incidents at once. The second is injected once the first has shown its error.
func Both(first, second harness.Incident) harness.Incident {
	first.Checks, second.Checks = owedChecks(first), owedChecks(second)
	whole := Healthy(first, second)
	whole.Inject = InOrder(first.Inject, first.Provoke, Reproduced(first), second.Inject)
	whole.Provoke = second.Provoke
	whole.Invariants = Union(first.Invariants, second.Invariants, func(i harness.Invariant) string { return i.Name })
	whole.Scope = &harness.Scope{Allow: func() []harness.Allowance {
		return slices.Concat(first.Scope.Allowances(), second.Scope.Allowances())
	}}
	whole.Expected = func() []format.Finding { return slices.Concat(expectedOf(first), expectedOf(second)) }
	whole.Signature = func(ctx context.Context, p *harness.Platform) (string, error) {
		one, err := first.Signature(ctx, p)
		if err != nil {
			return "", err
		}
		other, err := second.Signature(ctx, p)
		return one + " AND " + other, err
	}
	return whole
}

func expectedOf(in harness.Incident) []format.Finding {
	if in.Expected == nil {
		return nil
	}
	return in.Expected()
}

// owedChecks keeps the escalation of one incident from excusing the other, if that needs no person.
func owedChecks(in harness.Incident) []harness.Check {
	needsPerson := slices.ContainsFunc(expectedOf(in), func(f format.Finding) bool { return f.Escalate })
	checks := slices.Clone(in.Checks)
	for i := range checks {
		checks[i].DespiteEscalation = checks[i].DespiteEscalation || !needsPerson
	}
	return checks
}

// foundations are the families whose faults would keep another incident from being injected, the deepest last.
var foundations = []string{"admission", "control-plane", "etcd"}

// pairRecovery is twice what one incident gets by default.
const pairRecovery = 20 * time.Second

// Pair gives a scenario that is like compound, with two incidents of the user's choice as its only variant.
func Pair(compound harness.Scenario, name string, first, second harness.Scenario) (harness.Scenario, error) {
	if err := compatible(first, second); err != nil {
		return harness.Scenario{}, fmt.Errorf("%s and %s cannot be paired: %w", first.Name, second.Name, err)
	}
	if slices.Index(foundations, family(first)) > slices.Index(foundations, family(second)) {
		first, second = second, first
	}
	build := func(site harness.Site) harness.Incident {
		one, other := Build(first, "", site), Build(second, "", site)
		whole := Both(one, other)
		// The deeper one may install a webhook, which would hold up the other's set-up.
		whole.Setup = InOrder(one.Setup, other.Setup)
		whole.RecoverWithin = max(one.RecoverWithin, other.RecoverWithin, pairRecovery)
		return whole
	}
	variant := harness.Variant{Name: name, Summary: first.Name + " and " + second.Name + " at once", Build: build}
	scripts, err := pairScripts(variant, first, second)
	if err != nil {
		return harness.Scenario{}, err
	}
	compound.Scripts = scripts
	compound.Variants = []harness.Variant{variant}
	return compound, nil
}

func family(s harness.Scenario) string {
	if len(s.Tags) == 0 {
		return ""
	}
	return s.Tags[0]
}

// Solitary is the tag of a scenario whose healthy platform already gets in the way of other incidents.
const Solitary = "solitary"

func compatible(first, second harness.Scenario) error {
	if first.Name == second.Name {
		return errors.New("they are the same incident")
	}
	for _, s := range []harness.Scenario{first, second} {
		incident, built := script.Preview(s.Variants[0], 0)
		switch {
		case family(s) == "controls" || built && incident.Signature == nil:
			return fmt.Errorf("%s is not a single incident", s.Name)
		case incident.Needs.EtcdQuota > 0:
			return fmt.Errorf("%s has an etcd that is too small for both", s.Name)
		case slices.Contains(s.Tags, Solitary):
			return fmt.Errorf("%s is tagged %s, since it gets in the way of any other incident", s.Name, Solitary)
		}
	}
	if shared := family(first); shared == family(second) && shared != "" {
		return fmt.Errorf("both are of the family %s, so one may hide the other's error or replace its objects", shared)
	}
	return nil
}

// pairScripts repairs the deeper incident first. The wrong fix stops there.
func pairScripts(variant harness.Variant, first, second harness.Scenario) (fs.FS, error) {
	var calls []string
	for _, s := range []harness.Scenario{second, first} {
		scripts, err := script.Read(s)
		if err != nil {
			return nil, err
		}
		calls = append(calls, "sh -c "+shellescape.Quote(scripts.Runbook))
	}
	runbook := fmt.Sprintf(pairRunbook, second.Name, calls[0], first.Name, calls[1])
	_, ends := script.Expectations(variant, 0)
	return fstest.MapFS{
		script.RunbookPath:           {Data: []byte(runbook)},
		"wrong/stop-at-the-first.sh": {Data: fmt.Appendf(nil, stopAtTheFirst, variant.Name, ends, calls[0])},
	}, nil
}

const pairRunbook = `#!/bin/sh
set -eu

# step: Run the runbook of %s.
first() { %s; }

# step: Run the runbook of %s.
second() { %s; }

main() {
	first
	second
}

[ -n "${STEPS_ONLY:-}" ] || main
`

const stopAtTheFirst = `#!/bin/sh
# variant: %s
# fails: %s
# One cause is found and repaired, and the search ends there.
%s
`
