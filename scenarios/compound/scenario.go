// Package compound is two incidents at once, made of the other scenarios.
package compound

import (
	"embed"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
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
		Summary: "two incidents at once, chosen by the seed or named as compound/ONE+OTHER",
		Lesson: "Finding one cause is no reason to stop looking. " +
			"Repair from the bottom up: etcd, then admission, then whatever needs a new pod.",
		Tags:     []string{"controls"},
		Scripts:  withRunbooks{scripts},
		Tempting: "wrong/stop-at-the-first.sh",
		Look:     []string{"kubectl get nodes", "kubectl get deployments -A"},
		Variants: []harness.Variant{{Name: "pair", Summary: "the seed chooses the two", Build: func(site harness.Site) harness.Incident {
			pair := pairOf(site)
			return kit.Both(kit.Build(pair[0], "", site), kit.Build(pair[1], "", site))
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
