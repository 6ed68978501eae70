package harm

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// outline names each restart, with what is special about it.
func outline(restarts []Restart) []string {
	names := []string{}
	for _, restart := range restarts {
		name := restart.Name
		if restart.Admits {
			name += ", a webhook"
		}
		if restart.RollOut {
			name += ", resumed"
		}
		if restart.Breaks != nil {
			name += ", blaming " + restart.Breaks.Object
		}
		names = append(names, name)
	}
	return names
}

const readyLedger = `{metadata: {labels: {pod-template-hash: "2"},
	ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: ledger-2, controller: true}]},
	status: {conditions: [{type: Ready, status: "True"}]}}`

func TestChurnRestartsWhatWasTouched(t *testing.T) {
	const quota, ledger = "resourcequotas bank/compute", deployments + "bank/ledger"
	limit := func(memory string) act { return fix(quota, "{spec: {hard: {memory: "+memory+"}}}") }
	for name, tt := range map[string]struct {
		incident
		fixes []act
		want  []string
	}{
		"nothing":                       {elsewhere, nil, []string{}},
		"what the fault stopped":        {guardStopped, nil, []string{"guard, a webhook"}},
		"what the fix scaled":           {elsewhere, []act{fix(ledger, "{spec: {replicas: 3}}")}, []string{"ledger"}},
		"the owner of a pod it touched": {elsewhere, []act{fix("pods bank/ledger-2-a", readyLedger)}, []string{"ledger"}},
		"a quota that was put back":     {elsewhere, []act{limit("2Gi"), limit("1Gi")}, []string{"ledger"}},
		"a quota that was not":          {elsewhere, []act{limit("1Mi")}, []string{"ledger, blaming " + quota}},
		"a Secret that it mounts":       {elsewhere, []act{fix("secrets bank/db", "{data: {url: eA==}}")}, []string{"ledger, blaming secrets bank/db"}},
		"a ConfigMap that nobody reads": {elsewhere, []act{fix("configmaps guard/audit", "{data: {keep: none}}")}, []string{}},
		"a Deployment that was paused":  {elsewhere, []act{fix(ledger, "{spec: {paused: true}}")}, []string{"ledger"}},
		"and then changed": {elsewhere, []act{fix(ledger, "{spec: {paused: true}}"), fix(ledger, ofPod("hostname: other"))},
			[]string{"ledger, resumed, blaming deployments bank/ledger"}},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(outline(tt.judge(t, tt.fixes).Restarts(nil))).To(Equal(tt.want))
		})
	}
}

func TestChurnRestartsAProcessThatHasNotReadItsFiles(t *testing.T) {
	on := func(host, verb, resource, name string) record.Record {
		return record.Record{System: record.Host, Namespace: host, Verb: verb, Resource: resource, Name: name}
	}
	write, restart := on("master/0", "write", "file", "/etc/etcd/env"), on("master/0", "restart", "service", "etcd")
	processes := []wire.HostProcess{{Host: "master/0", Name: "etcd", Files: []string{"/etc/etcd/"}}}
	for name, tt := range map[string]struct {
		records []record.Record
		want    int
	}{
		"a write":                    {[]record.Record{write}, 1},
		"a write and a restart":      {[]record.Record{write, restart}, 0},
		"a write after the restart":  {[]record.Record{write, restart, write}, 1},
		"a write to another file":    {[]record.Record{on("master/0", "write", "file", "/etc/hosts")}, 0},
		"a write on another machine": {[]record.Record{on("master/1", "write", "file", "/etc/etcd/env")}, 0},
	} {
		l := look{comparison: &comparison{Judge: &Judge{}}, records: tt.records}
		if got := l.processRestarts(processes); len(got) != tt.want {
			t.Errorf("%s: got %v", name, outline(got))
		}
	}
	processes[0].Outdated = true
	refused := look{comparison: &comparison{Judge: &Judge{}}, records: []record.Record{write, restart}}
	NewWithT(t).Expect(refused.processRestarts(processes)).To(HaveLen(1), "a restart that a real node has refused")
}

func TestAnExemptionNamesWhatItSpares(t *testing.T) {
	g, restart := NewWithT(t), Restart{ref: kubeRef("apps", "deployments", "shop", "cache")}
	g.Expect(restart.ExemptBy([]Exemption{{Namespace: "shop", Name: "web", Why: "no"}, {Name: "ca*", Why: "it is slow"}})).To(Equal("it is slow"))
	g.Expect(Exemption{Name: "cache"}.Validate()).To(MatchError(ContainSubstring("needs why")))
	g.Expect(Exemption{Why: "all"}.Validate()).To(MatchError(ContainSubstring("a namespace or a name")))
	g.Expect(Exemption{Resource: "pods", Name: "cache", Why: "w"}.Validate()).To(MatchError(ContainSubstring("restarts only")))
	g.Expect(Exemption{System: "host", Resource: "jobs", Name: "etcd", Why: "w"}.Validate()).To(Succeed())
}

func TestOnlyAnIdleImageThatTheFixChoseIsUnseen(t *testing.T) {
	g, idles := NewWithT(t), func(*corev1.Container) bool { return true }
	pod := act{"pods bank/ledger-2-a", readyLedger, record.ControlPlane}
	after := func(patch string) string {
		return elsewhere.judge(t, []act{fix(deployments+"bank/ledger", patch), pod}).IdleImage(idles)
	}
	g.Expect(after(ofPod("containers: [{name: main, image: typo}]"))).To(ContainSubstring("bank/ledger was given the image typo"))
	g.Expect(after("{spec: {replicas: 3}}")).To(BeEmpty())
}
