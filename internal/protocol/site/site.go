// Package site derives what differs between two places that have the same incident.
package site

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

// Site decides the names and the victims of an incident. The zero value has those of its public report.
type Site struct {
	Seed int64
	// Distribution is the one that a site file asks for. It is empty if each incident is to have its own.
	Distribution Distribution
	// Names are a site file's own names, by the published ones. They hold on every seed.
	Names map[string]string
	// asked collects the published names while Published is at work.
	asked map[string]bool
}

var words = []string{"amber", "birch", "cobalt", "delta", "ember", "fjord", "garnet", "harbor", "indigo", "juniper", "kestrel", "larch"}

func digest(seed int64, key string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%d/%s", seed, key))
}

// Name is the site's own name if it has one. Otherwise it is the published name on seed 0, and an unrelated one on any other.
func (s Site) Name(published string) string {
	if s.Seed == 0 {
		return s.NameOr(published, published)
	}
	d := digest(s.Seed, published)
	return s.NameOr(published, fmt.Sprintf("%s-%x", words[int(d[0])%len(words)], d[1:4]))
}

// NameOr is the site's own name if it has one. It is for a name that the seed does not choose, such as one made from another.
func (s Site) NameOr(published, otherwise string) string {
	if s.asked != nil {
		s.asked[published] = true
	}
	if own, ok := s.Names[published]; ok {
		return own
	}
	return otherwise
}

// Pick chooses one of n things, the same for the same key. Seed 0 takes the first.
func (s Site) Pick(key string, n int) int {
	if s.Seed == 0 {
		return 0
	}
	d := digest(s.Seed, key)
	return int(binary.BigEndian.Uint32(d[:]) % uint32(n))
}

// Published lists, in order, the names that build asks a site for.
func Published(build func(Site)) []string {
	asked := map[string]bool{}
	build(Site{asked: asked})
	return slices.Sorted(maps.Keys(asked))
}

// UUID is an identifier that depends only on the seed and the key.
func UUID(seed int64, key string) string {
	d := digest(seed, key)
	return fmt.Sprintf("%x-%x-%x-%x-%x", d[:4], d[4:6], d[6:8], d[8:10], d[10:16])
}
