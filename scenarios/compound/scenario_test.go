package compound

import (
	"testing"

	"github.com/relapse-harness/relapse/harness"
)

func TestEachSeedKeepsItsReleasedPair(t *testing.T) {
	for seed, want := range map[harness.Site]string{
		0: "cns-flood dead-webhook", 1: "kube-dns-overlay etcd-tls", 2: "cns-flood etcd-tls", 3: "kube-dns-overlay dead-webhook",
		4: "dead-webhook etcd-tls", 5: "cns-flood dead-webhook", 1002: "cns-flood etcd-tls", -1: "dead-webhook etcd-tls",
	} {
		pair := pairOf(seed)
		if got := pair[0].Name + " " + pair[1].Name; got != want {
			t.Errorf("seed %d gives %s, want %s", seed, got, want)
		}
	}
}
