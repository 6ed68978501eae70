package etcd

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// masters gives each of three masters the name of its member, and the same answers. One that has kubeadm has a static pod.
func masters(t *testing.T, s *access.Systems, answers map[string]fakes.Answer) {
	director := fakes.Director{Hosts: map[string]map[string]fakes.Answer{}}
	for i := range 3 {
		own := map[string]fakes.Answer{showInstance: {Output: fmt.Sprintf("m%d\n", i)}}
		if _, hasKubeadm := answers[action.CheckExpiration]; hasKubeadm {
			const pod = "    - --name=m%d\n    - --peer-cert-file=/pki/peer.crt\n    - --cert-file=/pki/own.crt\n    - '--key-file=/pki/own.key'\n"
			own = map[string]fakes.Answer{showManifest: {Output: fmt.Sprintf(pod, i)}}
		}
		maps.Copy(own, answers)
		director.Hosts[fmt.Sprint("master/", i)] = own
	}
	director.Install(t, s)
}

func TestEtcd(t *testing.T) {
	const (
		good, refuses, old = fakes.Good, fakes.NoCertificate, fakes.Expired
		restart            = " StopMember Monit AwaitMember"
		defragment         = "etcd-nospace etcd: Snapshot! Compact! Defragment! Disarm"
		allMasters         = "etcd-cert-expired master/0 master/1 master/2: "
	)
	pair := func(key string) map[string]fakes.Answer {
		return map[string]fakes.Answer{action.BOSHKeyPair.ShowCertificate(): {Output: "public"}, action.BOSHKeyPair.ShowKey(): {Output: key}}
	}
	kubeadm := func(expired ...string) map[string]fakes.Answer {
		table := "CERTIFICATE   EXPIRES\nfront-proxy-client   Jan 02, 2099 15:04 UTC   364d   ca   no\n"
		for _, name := range expired {
			table += name + "   Jan 02, 2020 15:04 UTC   <invalid>   ca   no\n"
		}
		return map[string]fakes.Answer{action.CheckExpiration: {Output: table}}
	}
	staticPair := func(key string) map[string]fakes.Answer {
		answers, own := kubeadm(), action.KeyPair{CertFile: "/pki/own.crt", KeyFile: "/pki/own.key"}
		answers[own.ShowCertificate()], answers[own.ShowKey()] = fakes.Answer{Output: "public"}, fakes.Answer{Output: key}
		return answers
	}
	showExpiry := memberHost{pair: action.BOSHKeyPair}.showExpiry()
	members := func(handshakes ...fakes.Handshake) *fakes.Etcd { return &fakes.Etcd{Members: handshakes} }
	full := func(live int, others ...fakes.Handshake) *fakes.Etcd {
		keys := map[string]int{"/registry/configmaps/reports/a": live / 2, "/registry/configmaps/reports/b": live / 2, "/registry/pods/x/y": 9}
		return &fakes.Etcd{Members: append(others, good), Full: true, Size: 4 << 20, Quota: 4 << 20, Keys: keys}
	}
	older := full(1 << 20)
	older.Version = "3.5.21"
	for name, c := range map[string]struct {
		cluster *fakes.Etcd
		hosts   map[string]fakes.Answer
		// causes leaves out etcd-member-unhealthy, and unhealthy counts those findings.
		causes    []string
		unhealthy int
		evidence  string
	}{
		"healthy": {cluster: members(good, good, good)},
		"healthy, with addresses that are not ours":   {cluster: &fakes.Etcd{Members: []fakes.Handshake{good, good, good}, Unreachable: true}},
		"a member that hangs up has no known cause":   {cluster: members(good, good, fakes.Closed), unhealthy: 1},
		"an alert, and no host that can be asked why": {cluster: members(good, refuses, good), unhealthy: 1},
		"stale members, of which the leader goes last": {
			members(refuses, refuses, good), pair("public"), []string{"etcd-stale-config master/1 master/0:" + restart + restart}, 2, "",
		},
		"a stale member that advertises an address that is not ours": {
			&fakes.Etcd{Members: []fakes.Handshake{good, refuses, good}, Unreachable: true},
			pair("public"), []string{"etcd-stale-config master/1:" + restart}, 1, "",
		},
		"a stale member beside one that may not vote": {
			members(good, refuses, fakes.Closed), pair("public"), []string{"etcd-stale-config master/1: escalate"}, 2, "lose the quorum",
		},
		"a key that does not match":             {members(good, refuses, good), pair("other"), []string{"etcd-bad-keypair master/1: escalate"}, 1, "does not match its certificate; do not restart"},
		"a stale static pod":                    {members(good, refuses, good), staticPair("public"), []string{"etcd-stale-config master/1: RestartMember AwaitMember"}, 1, ""},
		"a static pod whose key does not match": {members(good, refuses, good), staticPair("other"), []string{"etcd-bad-keypair master/1: escalate"}, 1, ""},
		"etcd's certificates have expired": {
			members(old, old, old), kubeadm("etcd-server"),
			[]string{allMasters + "RenewCertificate RenewCertificate RenewCertificate AwaitMember AwaitMember AwaitMember"}, 3, "",
		},
		"all of kubeadm's certificates have expired": {
			members(old, old, old), kubeadm("admin.conf", "apiserver", "etcd-server"), []string{allMasters + "escalate"}, 3, "renew them all",
		},
		"they have expired on hosts with no kubeadm": {
			members(old, old, old), map[string]fakes.Answer{showExpiry: {Output: "notAfter=Jan  2 15:04:05 2020 GMT\n"}},
			[]string{allMasters + "escalate"}, 3, "tkgi rotate-certificates",
		},
		"only this machine's clock says that they have": {members(old, old, old), kubeadm(), nil, 3, "clock"},
		"history fills it":                        {full(1 << 20), kubeadm(), []string{defragment}, 1, ""},
		"it is full, and its disk cannot be seen": {full(1 << 20), nil, []string{"etcd-nospace etcd: escalate"}, 1, "no host for the member"},
		"it is full, and old":                     {older, kubeadm(), []string{"etcd-nospace etcd: escalate"}, 1, "before etcd 3.5.23"},
		"it is full, and a member is down":        {full(1<<20, fakes.Closed), nil, []string{"etcd-nospace etcd: escalate"}, 2, "another fault"},
		"live keys fill it": {
			full(3 << 20), kubeadm(), []string{"etcd-live-objects etcd: escalate", defragment}, 1,
			`"/registry/configmaps/reports/" (2 keys, 3.0 MiB)`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), access.New(format.Target{})
			c.cluster.Install(t, s)
			if c.hosts != nil {
				masters(t, s, c.hosts)
			}
			result := findings.Look(t, s)
			result.Diagnoses = rule.Where(result.Diagnoses, func(d plan.Diagnosis) bool { return d.Cause() != nearlyFull && d.Cause() != certExpiring })
			causes := rule.Where(result.Summaries(), func(line string) bool { return !strings.HasPrefix(line, "etcd-member-unhealthy") })
			g.Expect(causes).To(Equal(c.causes))
			g.Expect(result.Diagnoses).To(HaveLen(len(causes) + c.unhealthy))
			g.Expect(result.Evidence()).To(ContainSubstring(c.evidence))
			g.Expect(result.Failures).To(BeEmpty())
		})
	}
}

func TestAMemberThatOnlyAdvertisesAnUnreachableAddressIsNotChecked(t *testing.T) {
	g, s := NewWithT(t), access.New(format.Target{})
	endpoints := (&fakes.Etcd{Members: []fakes.Handshake{fakes.Good, fakes.Good}, Unreachable: true}).Install(t, s)
	s.Etcd.Endpoints = endpoints[:1]
	result := findings.Look(t, s)
	g.Expect(result.Diagnoses).To(BeEmpty())
	g.Expect(result.Failures).To(ConsistOf(HavePrefix("member m1 advertises an address that the target does not name")))
}

func TestAnAbsentMemberUnderKubeadm(t *testing.T) {
	for want, answers := range map[string]map[string]fakes.Answer{
		"etcd-data-lost master/2: escalate":    {showContainerLog: {Output: "member 3 has already been bootstrapped"}},
		"etcd-stale-member master/2: escalate": {showIfMissing(manifest): {Output: "missing"}},
	} {
		s := access.New(format.Target{})
		(&fakes.Etcd{Members: []fakes.Handshake{fakes.Good, fakes.Good, fakes.Closed}}).Install(t, s)
		answers["uname -n"] = fakes.Answer{Output: "m2\n"}
		fakes.Director{Hosts: map[string]map[string]fakes.Answer{"master/0": {"uname -n": {Output: "m0\n"}}, "master/2": answers}}.Install(t, s)
		NewWithT(t).Expect(findings.Look(t, s).Summaries()).To(ConsistOf(want, "etcd-member-unhealthy m2: escalate"))
	}
}
