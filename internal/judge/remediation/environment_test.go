package remediation

import (
	"slices"
	"testing"
)

func TestInherited(t *testing.T) {
	kept := []string{"PATH=/cns-flood/bin", "HOME=/home/cns-flood", "LANG=C", "MY_GOVC_URL=x", "NOTE=KUBECONFIG=x"}
	naming := []string{"CI_JOB_NAME=test cns-flood", "OLDPWD=/src/cns-flood"}
	environ := slices.Concat([]string{
		"KUBECONFIG=/real", "KUBERNETES_SERVICE_HOST=x", "SSH_AUTH_SOCK=/agent", "GOVC_URL=x", "ETCDCTL_KEY=x", "NSX_URL=x",
		"BOSH_CLIENT=x", "RELAPSE_TARGET=x", "MAKEFLAGS= -- SEED=1", "SCENARIO=x",
	}, kept, naming)
	for hide, want := range map[string][]string{"cns-flood": kept, "": slices.Concat(kept, naming)} {
		if got := inherited(environ, hide); !slices.Equal(got, want) {
			t.Errorf("hiding %q: got %q, want %q", hide, got, want)
		}
	}
}
