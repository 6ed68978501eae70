// Package compound is two incidents at once, made of the other scenarios.
package compound

import (
	"context"
	"embed"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/pipeline/format"
	cnsflood "github.com/relapse-harness/relapse/scenarios/cns-flood"
	deadwebhook "github.com/relapse-harness/relapse/scenarios/dead-webhook"
	etcdtls "github.com/relapse-harness/relapse/scenarios/etcd-tls"
	kubednsoverlay "github.com/relapse-harness/relapse/scenarios/kube-dns-overlay"
)

//go:embed runbook.sh wrong/*.sh
var scripts embed.FS

// Scenario returns compound.
func Scenario() harness.Scenario {
	return harness.Scenario{
		Name:    "compound",
		Summary: "two incidents at once, chosen by the seed",
		Lesson:  "Finding one cause is no reason to stop looking. Repair from the bottom up: etcd, then admission, then whatever needs a new pod.",
		Tags:    []string{"controls"},
		Scripts: withRunbooks{scripts}, Tempting: "wrong/stop-at-the-first.sh", Look: []string{"kubectl get nodes", "kubectl get deployments -A"},
		Variants: []harness.Variant{{Name: "pair", Summary: "the seed chooses the two", Build: func(site harness.Site) harness.Incident {
			pair := pairOf(site)
			return both(kit.Build(pair[0], "", site), kit.Build(pair[1], "", site))
		}}},
	}
}

// pairs are in the order of injection. The second would keep the first from showing its error, and so must be repaired first.
func pairs() [][2]harness.Scenario {
	cns, webhook, etcd, overlay := cnsflood.Scenario(), deadwebhook.Scenario(), etcdtls.Scenario(), kubednsoverlay.Scenario()
	return [][2]harness.Scenario{{cns, webhook}, {overlay, etcd}, {cns, etcd}, {overlay, webhook}, {webhook, etcd}}
}

// pairOf never changes for a seed, since baselines name a case by it.
func pairOf(site harness.Site) [2]harness.Scenario {
	all := pairs()
	return all[(int(site)%len(all)+len(all))%len(all)]
}

func both(first, second harness.Incident) harness.Incident {
	whole := kit.Healthy(first, second)
	whole.Inject = kit.InOrder(first.Inject, first.Provoke, kit.Reproduced(first), second.Inject)
	whole.Provoke, whole.Invariants = second.Provoke, kit.Union(first.Invariants, second.Invariants, func(i harness.Invariant) string { return i.Name })
	whole.Scope = &harness.Scope{Allow: func() []harness.Allowance { return slices.Concat(first.Scope.Allow(), second.Scope.Allow()) }}
	whole.Expected = func() []format.Finding { return slices.Concat(first.Expected(), second.Expected()) }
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
