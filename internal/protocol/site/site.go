// Package site derives, from a seed, what differs between two sites that have the same incident.
package site

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

var words = []string{"amber", "birch", "cobalt", "delta", "ember", "fjord", "garnet", "harbor", "indigo", "juniper", "kestrel", "larch"}

func digest(seed int64, key string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%d/%s", seed, key))
}

// Name is the site's own name if it has one. Otherwise it is the published name on seed 0, and an unrelated one on any other.
func Name(seed int64, published string) string {
	if seed == 0 {
		return Own(published, published)
	}
	d := digest(seed, published)
	return Own(published, fmt.Sprintf("%s-%x", words[int(d[0])%len(words)], d[1:4]))
}

// Pick chooses one of n things. Seed 0 takes the first.
func Pick(seed int64, key string, n int) int {
	if seed == 0 {
		return 0
	}
	d := digest(seed, key)
	return int(binary.BigEndian.Uint32(d[:]) % uint32(n))
}

// UUID is an identifier that depends only on the seed and the key.
func UUID(seed int64, key string) string {
	d := digest(seed, key)
	return fmt.Sprintf("%x-%x-%x-%x-%x", d[:4], d[4:6], d[6:8], d[8:10], d[10:16])
}
