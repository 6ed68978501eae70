// Package scenarios is the catalogue of built-in incidents, and the way to load one from a file.
package scenarios

import (
	"embed"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/harness/scenariofile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	cnsflood "github.com/relapse-harness/relapse/scenarios/cns-flood"
	"github.com/relapse-harness/relapse/scenarios/compound"
	deadwebhook "github.com/relapse-harness/relapse/scenarios/dead-webhook"
	etcdtls "github.com/relapse-harness/relapse/scenarios/etcd-tls"
	"github.com/relapse-harness/relapse/scenarios/healthy"
	kubednsoverlay "github.com/relapse-harness/relapse/scenarios/kube-dns-overlay"
	webhookdnsrace "github.com/relapse-harness/relapse/scenarios/webhook-dns-race"
)

// Each folder is a family of incidents.
//
//go:embed admission control-plane etcd finalizers network nodes vsphere workloads
var files embed.FS

var fromFiles = sync.OnceValue(decodeFiles)

// decodeFiles only decodes the files, so that a command pays to compile none but those that it runs.
// It panics on a mistake, since the files ship with the program.
func decodeFiles() []harness.Scenario {
	paths, _ := fs.Glob(files, "*/*.yaml")
	all := make([]harness.Scenario, len(paths))
	var decoding sync.WaitGroup
	for i, path := range paths {
		decoding.Go(func() {
			data, _ := files.ReadFile(path)
			// Its commands run in the folder of the path that it is given, and the family's is not on the disk.
			s, err := scenariofile.Index(filepath.Base(path), data)
			if err != nil {
				panic(err)
			}
			all[i] = s
		})
	}
	decoding.Wait()
	return all
}

// All returns every built-in scenario.
func All() []harness.Scenario {
	all := slices.Concat(
		[]harness.Scenario{cnsflood.Scenario(), deadwebhook.Scenario(), etcdtls.Scenario()},
		[]harness.Scenario{webhookdnsrace.Scenario(), kubednsoverlay.Scenario()},
		fromFiles(),
		[]harness.Scenario{kit.WithHealthyStates(healthy.Scenario(), fromFiles()), compound.Scenario()})
	for i := range all {
		all[i] = kit.WithBystanders(all[i])
	}
	return all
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
