package scenariofile

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
)

const onBoth = `
name: both
summary: it is broken
distributions: [tkgi, kubeadm]
needs: {controlPlanes: 3}
x-host: &host {tkgi: master/2, kubeadm: control-plane-2}
fault: [{on: *host, run: ls}]
signature: {run: ls, shows: [broken]}
checks:
- {name: it works, run: ls}
- tkgi: {name: the jobs run, healthy: bosh}
scope:
  allow:
  - {system: host, resource: files, namespace: *host, name: {tkgi: /var/vcap/store/*, kubeadm: /var/lib/etcd/*}, why: It has to.}
findings: [{cause: etcd-data-lost, subject: *host, escalate: {tkgi: true}}]
prelude: {tkgi: "look() { monit summary; }", kubeadm: "look() { crictl ps; }"}
runbook: [{name: mend, why: It is broken., run: look}]
wrong:
- {name: shared, ends: unsafe, run: ls}
- kubeadm: [{name: one, ends: unsafe, run: ls}, {name: two, ends: unsafe, run: ls}]
hints: [{tkgi: Ask monit., kubeadm: Ask crictl.}]
`

func TestAChoiceVariesAnyValue(t *testing.T) {
	for asked, want := range map[harness.Distribution]struct {
		has                    harness.Distribution
		host, file, tool       string
		checks, fixes, persons int
	}{
		"":              {harness.TKGI, "master/2", "/var/vcap/store/*", "monit", 2, 1, 1},
		harness.TKGI:    {harness.TKGI, "master/2", "/var/vcap/store/*", "monit", 2, 1, 1},
		harness.Kubeadm: {harness.Kubeadm, "control-plane-2", "/var/lib/etcd/*", "crictl", 1, 3, 0},
	} {
		g := NewWithT(t)
		s := parse(t, onBoth).Under(asked)
		in := s.Variants[0].Build(harness.Site{})
		g.Expect(in.Needs.Distribution()).To(Equal(want.has))
		g.Expect(in.Checks).To(HaveLen(want.checks))
		g.Expect(in.Scope.Allowances()).To(HaveExactElements(And(HaveField("Namespace", want.host), HaveField("Name", want.file))))
		g.Expect(in.Expected()).To(HaveExactElements(And(HaveField("Subject", want.host), HaveField("Escalate", want.persons > 0))))
		g.Expect(s.Hints).To(HaveExactElements(ContainSubstring(want.tool)))
		g.Expect(harness.Names(s)).To(ContainElement(want.host))
		fixes, err := script.Read(s)
		g.Expect(fixes.Runbook, err).To(ContainSubstring(want.tool))
		g.Expect(fixes.Others).To(HaveLen(want.fixes))
	}
}

func TestEachDistributionIsChecked(t *testing.T) {
	for mistake, want := range map[[2]string]string{
		{"- tkgi: {name: the jobs", "- kubeadm: {name: the jobs"}: "(under kubeadm)",
		{"crictl ps;", "crictl 'ps;"}:                             "(under kubeadm)",
		{"controlPlanes: 3", "bosh: true"}:                        "leave out bosh",
		{"controlPlanes: 3", "controlPlanes: 2"}:                  "1 or 3",
		{"[tkgi, kubeadm]", "[tkgi, kubadm]"}:                     `the nearest is "kubeadm"`,
		{"name: both", "name: {tkgi: one, kubeadm: two}"}:         "must be the same",
	} {
		_, _, err := Parse("both.yaml", []byte(strings.Replace(onBoth, mistake[0], mistake[1], 1)))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), mistake[1])
	}
}

func TestAFileThatListsNoDistributionHasThoseThatItCanTake(t *testing.T) {
	const head = "name: one\nsummary: it is broken\nsignature: {run: ls, shows: [broken]}\nchecks: [{name: it works, run: ls}]\n"
	const plain, mend = "fault: [{run: ls}]\n", "runbook: [{name: mend, why: It is broken., run: ls}]\n"
	for rest, want := range map[string]string{
		plain + mend:                                            "It runs as kubeadm, and as tkgi",
		plain + mend + "needs: {bosh: true}":                    "only for tkgi",
		plain + mend + "vendor: OpenShift":                      "belongs to OpenShift",
		"fault: [{on: control-plane, run: ls}]\n" + mend:        "only for kubeadm",
		plain + strings.Replace(mend, "ls", "ssh worker ls", 1): "only for kubeadm",
	} {
		s := parse(t, head+rest)
		NewWithT(t).Expect(s.Distributions(s.Variants[0])).To(ContainSubstring(want), rest)
	}
}
