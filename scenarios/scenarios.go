// Package scenarios is the catalogue of built-in incidents, and the way to load one from a file.
package scenarios

import (
	"embed"
	"slices"
	"sync"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/scenariofile"
	cnsflood "github.com/relapse-harness/relapse/scenarios/cns-flood"
	"github.com/relapse-harness/relapse/scenarios/compound"
	deadwebhook "github.com/relapse-harness/relapse/scenarios/dead-webhook"
	etcdtls "github.com/relapse-harness/relapse/scenarios/etcd-tls"
	"github.com/relapse-harness/relapse/scenarios/healthy"
	kubednsoverlay "github.com/relapse-harness/relapse/scenarios/kube-dns-overlay"
	webhookdnsrace "github.com/relapse-harness/relapse/scenarios/webhook-dns-race"
)

//go:embed *.yaml
var files embed.FS

// fromFiles panics on a mistake, since the files ship with the program.
var fromFiles = sync.OnceValue(func() (all []harness.Scenario) {
	entries, _ := files.ReadDir(".")
	for _, entry := range entries {
		data, _ := files.ReadFile(entry.Name())
		s, err := scenariofile.Parse(entry.Name(), data)
		if err != nil {
			panic(err)
		}
		all = append(all, s)
	}
	return all
})

// All returns every built-in scenario.
func All() []harness.Scenario {
	return slices.Concat(
		[]harness.Scenario{cnsflood.Scenario(), deadwebhook.Scenario(), etcdtls.Scenario(), webhookdnsrace.Scenario(), kubednsoverlay.Scenario()},
		fromFiles(), []harness.Scenario{healthy.Scenario(), compound.Scenario()})
}

// Find looks a built-in scenario up by name. Its error has the nearest valid one.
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

// Load reads a scenario file. An error names the file and the line.
func Load(path string) (harness.Scenario, error) { return scenariofile.Load(path) }
