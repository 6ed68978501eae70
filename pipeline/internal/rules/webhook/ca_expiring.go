package webhook

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "webhook-ca-expiring",
		System:   rule.Webhooks,
		Subject:  ownerSubject,
		Evidence: "The last authority in the `caBundle` of a webhook that must not fail is near its end",
		Remedy:   "Escalate",
		Reads:    callReads(),
		Detect:   detectExpiring,
	})
}

func detectExpiring(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	all, err := allBackends(v)
	for _, b := range all {
		authority := b.lastAuthority()
		if b.ignored || authority == nil || !rule.NearItsEnd(authority, v.Now()) {
			continue
		}
		evidence := fmt.Sprintf("the authority %q in its caBundle expires in %s", authority.Subject.CommonName,
			rule.Age(-v.Since(authority.NotAfter)))
		d := plan.Escalate(b.owner.Name, evidence, "find out why its issuer has not renewed it", b.describe())
		found = append(found, d.Affecting(b.affected()+", once it has expired"))
	}
	return slices.CompactFunc(found, func(a, b plan.Diagnosis) bool { return a.Findings[0].Subject == b.Findings[0].Subject }), err
}
