package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func listed(args ...string) (string, error) {
	var out strings.Builder
	cmd := listCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(args)
	err := cmd.Execute()
	return out.String(), err
}

func TestListByTag(t *testing.T) {
	g := NewWithT(t)
	etcd, admission, vsphere := ContainSubstring("etcd-tls"), ContainSubstring("dead-webhook"), ContainSubstring("cns-flood")
	g.Expect(listed("--tag", "etcd")).To(And(etcd, Not(admission), Not(vsphere)))
	g.Expect(listed("--tag", "etcd", "--json")).To(And(etcd, Not(admission), Not(vsphere)))
	g.Expect(listed("--tag", "etcd", "--tag", "admission")).To(And(etcd, admission, Not(vsphere)))
	g.Expect(listed("--tag", "ectd")).Error().To(MatchError(HavePrefix(`unknown tag "ectd"; the nearest is "etcd"`)))
}
