package compound

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// both is two incidents at once. The second is injected once the first has shown its error.
func both(first, second harness.Incident) harness.Incident {
	first.Checks, second.Checks = owedChecks(first), owedChecks(second)
	whole := kit.Healthy(first, second)
	whole.Inject = kit.InOrder(first.Inject, first.Provoke, kit.Observed(first.Signature), second.Inject)
	whole.Provoke, whole.Churn = second.Provoke, bothChurn(first, second)
	whole.Invariants = kit.Union(first.Invariants, second.Invariants, func(i harness.Invariant) string { return i.Name })
	whole.Scope = &harness.Scope{Allow: func() []harness.Allowance {
		return slices.Concat(first.Scope.Allowances(), second.Scope.Allowances())
	}}
	whole.Expected = func() []format.Finding { return slices.Concat(expectedOf(first), expectedOf(second)) }
	whole.Signature = joined(first.Signature, second.Signature)
	if first.Page != nil || second.Page != nil {
		whole.Page = joined(pageOf(first), pageOf(second))
	}
	return whole
}

// reader is an incident's signature or its page.
type reader = func(context.Context, *harness.Platform) (string, error)

func pageOf(in harness.Incident) reader {
	if in.Page == nil {
		return in.Signature
	}
	return in.Page
}

func joined(first, second reader) reader {
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		one, err := first(ctx, p)
		if err != nil {
			return "", err
		}
		other, err := second(ctx, p)
		return one + " AND " + other, err
	}
}

// bothChurn provokes each of the two faults again, and lets neither error remain.
func bothChurn(first, second harness.Incident) harness.Churn {
	return harness.Churn{
		Provoke: func(ctx context.Context, p *harness.Platform) error {
			return errors.Join(kit.InOrder(first.ProvokeAgain())(ctx, p), kit.InOrder(second.ProvokeAgain())(ctx, p))
		},
		Signature: func(ctx context.Context, p *harness.Platform) (string, error) {
			symptom, firstErr := first.SignatureAgain(ctx, p)
			if firstErr == nil {
				return symptom, nil
			}
			symptom, secondErr := second.SignatureAgain(ctx, p)
			if secondErr == nil {
				return symptom, nil
			}
			// Either may have failed to look.
			return "", errors.Join(firstErr, secondErr)
		},
		Steps:  kit.InOrder(first.Churn.Steps, second.Churn.Steps),
		Exempt: slices.Concat(first.Churn.Exempt, second.Churn.Exempt),
	}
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

// Pair gives compound with two incidents of the user's choice as its only variant.
func Pair(name string, first, second harness.Scenario) (harness.Scenario, error) {
	if err := compatible(first, second); err != nil {
		return harness.Scenario{}, fmt.Errorf("%s and %s cannot be paired: %w", first.Name, second.Name, err)
	}
	if slices.Index(foundations, family(first)) > slices.Index(foundations, family(second)) {
		first, second = second, first
	}
	if _, err := sharedDistribution(first, second, ""); err != nil {
		return harness.Scenario{}, err
	}
	build := func(site harness.Site) harness.Incident {
		site.Distribution, _ = sharedDistribution(first, second, site.Distribution) // They have one, whichever is asked for.
		one, other := kit.Build(first, "", site), kit.Build(second, "", site)
		whole := both(one, other)
		// The deeper one may install a webhook, which would hold up the other's set-up.
		whole.Setup = kit.InOrder(one.Setup, other.Setup)
		whole.RecoverWithin = max(one.RecoverWithin, other.RecoverWithin, pairRecovery)
		return whole
	}
	variant := harness.Variant{Name: name, Summary: first.Name + " and " + second.Name + " at once", Build: build}
	fixesUnder := func(asked harness.Distribution) (harness.Fixes, error) {
		shared, _ := sharedDistribution(first, second, asked)
		// The deeper incident is repaired first.
		deeper, deeperErr := runbookOf("first", second.Under(shared))
		other, otherErr := runbookOf("second", first.Under(shared))
		_, untreated := script.Expectations(variant, harness.Site{Distribution: shared})
		return withMistake(harness.NewFixes(deeper, other), untreated, deeper.Name), errors.Join(deeperErr, otherErr)
	}
	fixes, err := fixesUnder("")
	if err != nil {
		return harness.Scenario{}, err
	}
	compound := Scenario()
	compound.Fixes, compound.Variants = fixes, []harness.Variant{variant}
	// The runbooks have just been read, and a distribution changes only their text.
	compound.Adapt = func(s *harness.Scenario, asked harness.Distribution) { s.Fixes, _ = fixesUnder(asked) }
	return compound, nil
}

// sharedDistribution is the one that is asked for if both incidents can run on it. Otherwise BOSH comes first if either has it by default.
func sharedDistribution(first, second harness.Scenario, asked harness.Distribution) (harness.Distribution, error) {
	fits := func(s harness.Scenario, d harness.Distribution) bool {
		// A vendor's incident that needs no BOSH brings its own systems, and does not touch the cluster's hosts.
		return s.Variants[0].Has(d) || s.Vendor != "" && d == harness.TKGI
	}
	usual := first.Variants[0].Distribution(harness.Site{})
	if usual != harness.TKGI {
		usual = second.Variants[0].Distribution(harness.Site{})
	}
	for _, d := range []harness.Distribution{asked, usual, harness.Kubeadm, harness.TKGI} {
		if d != "" && fits(first, d) && fits(second, d) {
			return d, nil
		}
	}
	return "", fmt.Errorf("%s and %s cannot be paired: they have no distribution in common", first.Name, second.Name)
}

func family(s harness.Scenario) string {
	if len(s.Tags) == 0 {
		return ""
	}
	return s.Tags[0]
}

func compatible(first, second harness.Scenario) error {
	if first.Name == second.Name {
		return errors.New("they are the same incident")
	}
	for _, s := range []harness.Scenario{first, second} {
		incident, built := script.Preview(s.Variants[0], harness.Site{})
		switch {
		case family(s) == "controls" || built && incident.Signature == nil:
			return fmt.Errorf("%s is not a single incident", s.Name)
		case incident.Needs.EtcdQuota > 0:
			return fmt.Errorf("%s has an etcd that is too small for both", s.Name)
		case slices.Contains(s.Tags, kit.Solitary):
			return fmt.Errorf("%s is tagged %s, since it gets in the way of any other incident", s.Name, kit.Solitary)
		}
	}
	if shared := family(first); shared == family(second) && shared != "" {
		return fmt.Errorf("both are of the family %s, so one may hide the other's error or replace its objects", shared)
	}
	return nil
}

// runbookOf is the step that runs another scenario's runbook.
func runbookOf(name string, s harness.Scenario) (harness.RunbookStep, error) {
	fixes, err := script.Read(s)
	return harness.RunbookStep{Name: name, Why: "Run the runbook of " + s.Name + ".", Script: "sh -c " + shellescape.Quote(fixes.Runbook)}, err
}

// withMistake adds the wrong fix, which repairs only one of the two.
func withMistake(fixes harness.Fixes, ends harness.Reason, repair string) harness.Fixes {
	const why = "One cause is found and repaired, and the search ends there."
	fixes.Others = []harness.Fix{{Name: stopAtTheFirst, Ends: ends, Why: why, Script: fixes.Calling(repair)}}
	return fixes
}
