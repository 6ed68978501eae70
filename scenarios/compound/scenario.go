// Package compound is two incidents at once, made of the other scenarios.
package compound

import (
	"io/fs"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/judge/report"
	cnsflood "github.com/relapse-harness/relapse/scenarios/cns-flood"
	deadwebhook "github.com/relapse-harness/relapse/scenarios/dead-webhook"
	etcdtls "github.com/relapse-harness/relapse/scenarios/etcd-tls"
	kubednsoverlay "github.com/relapse-harness/relapse/scenarios/kube-dns-overlay"
)

const stopAtTheFirst = "wrong/stop-at-the-first.sh"

// Scenario returns compound.
func Scenario() harness.Scenario {
	return harness.Scenario{
		Name:    "compound",
		Summary: "two incidents at once, chosen by the seed or named as compound/ONE+OTHER",
		Lesson: "Finding one cause is no reason to stop looking. " +
			"Repair from the bottom up: etcd, then admission, then whatever needs a new pod.",
		Tags:     []string{"controls"},
		Fixes:    fixesForAnySeed(),
		Tempting: stopAtTheFirst,
		Look:     []string{"kubectl get nodes", "kubectl get deployments -A"},
		Variants: []harness.Variant{{Name: "pair", Summary: "the seed chooses the two", Build: func(site harness.Site) harness.Incident {
			pair := pairOf(site)
			return both(kit.Build(pair[0], "", site), kit.Build(pair[1], "", site))
		}}},
	}
}

// pairOf is in the order of injection. The second would keep the first from showing its error, and so must be repaired first.
func pairOf(site harness.Site) [2]harness.Scenario {
	cns, webhook, etcd, overlay := cnsflood.Scenario(), deadwebhook.Scenario(), etcdtls.Scenario(), kubednsoverlay.Scenario()
	pairs := [][2]harness.Scenario{{cns, webhook}, {overlay, etcd}, {cns, etcd}, {overlay, webhook}, {webhook, etcd}}
	if site.Distribution == harness.Kubeadm {
		// The overlay exists only on TKGI.
		pairs = slices.DeleteFunc(pairs, func(pair [2]harness.Scenario) bool { return pair[0].Name == overlay.Name })
	}
	return pairs[(int(site.Seed)%len(pairs)+len(pairs))%len(pairs)]
}

// fixesForAnySeed runs all four runbooks, from the bottom up. Each does nothing unless it finds its own incident.
func fixesForAnySeed() harness.Fixes {
	// run skips a runbook whose system the platform lacks, as that variable shows.
	run := func(s harness.Scenario, variable string) string {
		runbook, _ := fs.ReadFile(s.Scripts, script.RunbookPath) // It is embedded.
		return `[ -z "${` + variable + `:-}" ] || sh -c ` + shellescape.Quote(string(runbook))
	}
	fixes := harness.NewFixes(
		harness.RunbookStep{Name: "etcd", Script: run(etcdtls.Scenario(), "ETCDCTL_ENDPOINTS")},
		// Pods need the workers, which start once etcd's post-start passes.
		harness.RunbookStep{Name: "workers", Script: "kubectl wait nodes --all --for=condition=Ready --timeout=120s"},
		harness.RunbookStep{Name: "admission", Script: run(deadwebhook.Scenario(), "KUBECONFIG"),
			Why: "Admission comes before anything that needs a new pod."},
		harness.RunbookStep{Name: "storage", Script: run(cnsflood.Scenario(), "GOVC_URL"),
			Why: "With pods being admitted, the CSI driver can be stopped and started."},
		harness.RunbookStep{Name: "overlay", Script: run(kubednsoverlay.Scenario(), "NSX_URL")})
	return withMistake(fixes, report.NotRecovered, `etcd; [ -s "$RELAPSE_FINDINGS" ] || admission`)
}
