package site

import (
	"maps"
	"slices"
	"sync"
)

// A harness.Site is only a seed, and that type is promised, so a site file's names are kept for the whole process.
// A command has one site file, and each platform has a process of its own.
var (
	mu  sync.Mutex
	own map[string]string
	// asked collects names while Published is at work.
	asked map[string]bool
	// listing lets one call of Published work at a time.
	listing sync.Mutex
)

// Rename puts a site's own names in the place of published ones, on every seed.
func Rename(names map[string]string) {
	mu.Lock()
	defer mu.Unlock()
	own = maps.Clone(names)
}

// Own is the site's name for a published one, or otherwise if the site has none.
// It is for a name that the seed does not choose: a host's, or one that is made from another name.
func Own(published, otherwise string) string {
	mu.Lock()
	defer mu.Unlock()
	if asked != nil {
		asked[published] = true
	}
	if name, ok := own[published]; ok {
		return name
	}
	return otherwise
}

// Published lists, in order, the published names that build asks for. No run may be in progress.
func Published(build func()) []string {
	listing.Lock()
	defer listing.Unlock()
	names := map[string]bool{}
	collectIn(names)
	build()
	collectIn(nil)
	return slices.Sorted(maps.Keys(names))
}

func collectIn(names map[string]bool) {
	mu.Lock()
	defer mu.Unlock()
	asked = names
}
