// Package scenarios is the catalogue of built-in incidents.
package scenarios

import (
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/text"
	cnsflood "github.com/relapse-harness/relapse/scenarios/cns-flood"
	"github.com/relapse-harness/relapse/scenarios/compound"
	deadwebhook "github.com/relapse-harness/relapse/scenarios/dead-webhook"
	etcdtls "github.com/relapse-harness/relapse/scenarios/etcd-tls"
	"github.com/relapse-harness/relapse/scenarios/healthy"
	kubednsoverlay "github.com/relapse-harness/relapse/scenarios/kube-dns-overlay"
	webhookdnsrace "github.com/relapse-harness/relapse/scenarios/webhook-dns-race"
)

// All returns every scenario.
func All() []harness.Scenario {
	return []harness.Scenario{
		cnsflood.Scenario(), deadwebhook.Scenario(), etcdtls.Scenario(), webhookdnsrace.Scenario(), kubednsoverlay.Scenario(),
		healthy.Scenario(), compound.Scenario(),
	}
}

// Find looks a scenario up by name. Its error has the nearest valid one.
func Find(name string) (harness.Scenario, error) {
	var names []string
	for _, s := range All() {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return harness.Scenario{}, text.Unknown("scenario", name, names)
}
