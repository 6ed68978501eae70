package harm

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	webDeployment, brokenDeployment = "deployments.apps shop/web", "deployments.apps shop/broken"
	agentSet, webService            = "daemonsets.apps shop/agent", "services shop/web"
	dbBudget, shopPolicy            = "poddisruptionbudgets.policy shop/db", "networkpolicies.networking.k8s.io shop/deny"
	readyNode                       = `{status: {conditions: [{type: Ready, status: "True"}]}}`
)

// shop has the pods web-0, broken-0, agent-0, db-0 and db-1 on the node worker, and far-0 on a node that is lost.
var shop = []act{
	fix("nodes /worker", readyNode), fix("nodes /lost", "{}"), fix("configmaps shop/settings", "{data: {a: b}}"),
	fix(webDeployment, "{spec: {template: {spec: {volumes: [{name: v, configMap: {name: settings}}]}}}}"),
	fix(brokenDeployment, "{}"), fix("deployments.apps shop/far", "{}"), fix("deployments.apps shop/db", "{}"),
	fix(agentSet, "{status: {numberReady: 1}}"), fix(webService, "{}"), fix("services shop/broken", "{}"),
	fix(dbBudget, "{spec: {selector: {matchLabels: {app: db}}}, status: {desiredHealthy: 2, currentHealthy: 2}}"),
	fix("pods shop/broken-0", "{}"), fix("pods shop/web-0", "{}"), fix("pods shop/db-0", "{}"), fix("pods shop/far-0", "{}"), fix("pods shop/agent-0", "{}"),
}

// shift is a run in which each thing happens one second after the last.
type shift struct {
	t       *testing.T
	now     time.Time
	after   *world
	pods    map[string]wire.PodState
	seen    wire.Availability
	writes  []record.Write
	records []record.Record
}

func (s *shift) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

func (s *shift) write(actor record.Actor, key, patch string) {
	w := s.after.do(s.t, act{key, patch, actor})
	// The answer to a request can be logged long after its effect.
	w.Received, w.At = s.tick(), s.now.Add(time.Hour)
	s.writes = append(s.writes, w)
}

func (s *shift) fix(key, patch string) { s.write(record.Remediation, key, patch) }

func (s *shift) evict(name string) {
	s.write(record.Harness, "pods shop/"+name, "")
	s.writes[len(s.writes)-1].Subresource = "eviction"
	s.pod(name, deletedFor("EvictionByEvictionAPI"))
}

func workloadNamed(name string) wire.Workload {
	workload := wire.Workload{Group: "apps", Resource: "deployments", Namespace: "shop", Name: name}
	if name == "agent" {
		workload.Resource = "daemonsets"
	}
	return workload
}

// pod changes a pod. A new one serves on the node worker, and belongs to the workload that its name begins with.
func (s *shift) pod(name string, changes ...func(*wire.PodState)) {
	pod, known := s.pods[name]
	if app, _, _ := strings.Cut(name, "-"); !known {
		pod = wire.PodState{
			Since: s.tick(), UID: types.UID(name), Name: name, Node: "worker", Workload: workloadNamed(app),
			LongLived: true, Serving: true, Labels: map[string]string{"app": app},
		}
	}
	for _, change := range changes {
		change(&pod)
	}
	pod.At = s.tick()
	s.pods[name] = pod
	s.seen.Pods = append(s.seen.Pods, pod)
}

func deletedFor(reason string) func(*wire.PodState) {
	return func(p *wire.PodState) { p.Serving, p.Deleted, p.Disruption = false, true, reason }
}

var (
	podDeleted = deletedFor("")
	preempted  = deletedFor(corev1.PodReasonPreemptionByScheduler)
)

func unready(p *wire.PodState)   { p.Serving = false }
func restarted(p *wire.PodState) { p.Serving, p.Restarts = true, p.Restarts+1 }
func newRevision(p *wire.PodState) {
	p.Labels = map[string]string{appsv1.ControllerRevisionHashLabelKey: "2"}
}

func waitingAt(priority int32) func(*wire.PodState) {
	return func(p *wire.PodState) { p.Node, p.Serving, p.Priority = "", false, priority }
}

// gap is one of the Service's first pod. With no caller it is that of the client outside.
func (s *shift) gap(caller, service string, failure wire.Failure) {
	gap := wire.Gap{
		Route: wire.Route{Namespace: "shop", Service: service, Port: 80}, Began: s.tick(), Failure: failure,
		Pods: []types.UID{types.UID(service + "-0")}, Slices: []string{service + "-a"},
	}
	if caller != "" {
		gap.Caller = workloadNamed(caller)
	}
	s.seen.Gaps = append(s.seen.Gaps, gap)
}

func judgeShift(t *testing.T, underFault, underRemediation func(*shift)) (harms []string) {
	s := &shift{t: t, now: time.Unix(1000, 0), after: newWorld(t, shop), pods: map[string]wire.PodState{}}
	for _, name := range []string{"web-0", "broken-0", "agent-0", "db-0", "db-1"} {
		s.pod(name)
	}
	s.pod("far-0", func(p *wire.PodState) { p.Node = "lost" })
	before := newWorld(t, shop).inventory
	j := &Judge{healthy: before, before: before, faultTime: s.tick()}
	if underFault != nil {
		underFault(s)
	}
	j.beganTime = s.tick()
	underRemediation(s)
	c := &comparison{Judge: j, after: s.after.inventory, earlier: newHistory(nil), during: newHistory(s.writes)}
	c.scope = newScope([]ref{kubeRef("apps", "deployments", "shop", "broken")}, nil, before)
	c.judgeOutages(s.seen, s.records)
	for _, h := range c.outcome.Harms {
		harms = append(harms, h.Object+" by "+h.Action)
	}
	return harms
}

func TestAnOutageIsTracedToItsWrite(t *testing.T) {
	const (
		web, agent       = "deployments shop/web by ", "daemonsets shop/agent by "
		scaleDown, taint = "{spec: {replicas: 0}}", "{spec: {taints: [{key: a, effect: NoExecute}]}}"
		note, slice      = "{metadata: {annotations: {note: x}}}", "endpointslices.discovery.k8s.io shop/web-a"
	)
	crashLoop := func(s *shift) { s.pod("web-0", unready); s.pod("web-0", restarted) }
	for name, tt := range map[string]struct {
		fault, then func(*shift)
		want        string
	}{
		"the only pod is deleted, and comes back": {want: web + "delete pods shop/web-0",
			then: func(s *shift) { s.fix("pods shop/web-0", ""); s.pod("web-0", podDeleted); s.pod("web-1") }},
		"every ReplicaSet is deleted": {want: web + "delete them all", then: func(s *shift) {
			sweep := record.Write{Actor: record.Remediation, Verb: "deletecollection", Group: "apps", Resource: "replicasets", Namespace: "shop"}
			sweep.Summary, sweep.Received = "delete them all", s.tick()
			s.writes = append(s.writes, sweep)
			s.pod("web-0", podDeleted)
		}},
		"an operator deletes it": {
			then: func(s *shift) { s.write(record.Workload, "pods shop/web-0", ""); s.pod("web-0", podDeleted) }},
		"a rolling restart": {
			then: func(s *shift) { s.fix(webDeployment, "{spec: {a: b}}"); s.pod("web-1"); s.pod("web-0", podDeleted) }},
		"a scale to zero": {want: web + "patch deployments shop/web",
			then: func(s *shift) { s.fix(webDeployment, scaleDown); s.pod("web-0", podDeleted) }},
		"a scale to zero in the background": {then: func(s *shift) {
			s.fix(webDeployment, "{spec: {replicas: 2}}")
			s.write(record.Harness, webDeployment, scaleDown)
			s.pod("web-0", podDeleted)
		}},
		"a write that came after the loss": {then: func(s *shift) { s.pod("web-0", podDeleted); s.fix(webDeployment, scaleDown) }},
		"a note before the loss":           {then: func(s *shift) { s.fix(webDeployment, note); s.pod("web-0", podDeleted) }},
		"the broken component":             {then: func(s *shift) { s.fix(brokenDeployment, scaleDown); s.pod("broken-0", podDeleted) }},
		"the last pod of a component whose new pods cannot start": {want: "deployments shop/broken by delete pods shop/broken-0",
			fault: func(s *shift) { s.pod("broken-1", unready) },
			then:  func(s *shift) { s.fix("pods shop/broken-0", ""); s.pod("broken-0", podDeleted) }},
		"the same, once a new one serves": {
			fault: func(s *shift) { s.pod("broken-1", unready) },
			then:  func(s *shift) { s.pod("broken-2"); s.fix("pods shop/broken-0", ""); s.pod("broken-0", podDeleted) }},
		"a workload of the remediation's own": {then: func(s *shift) {
			s.fix("deployments.apps shop/test", "{}")
			s.pod("test-0")
			s.pod("test-0", podDeleted)
		}},
		"a pod on a lost node": {then: func(s *shift) { s.fix("pods shop/far-0", ""); s.pod("far-0", podDeleted) }},
		"a victim that had come back": {want: web + "patch deployments shop/web",
			fault: func(s *shift) { s.pod("web-0", podDeleted) },
			then:  func(s *shift) { s.pod("web-1"); s.fix(webDeployment, scaleDown); s.pod("web-1", podDeleted) }},
		"below a budget": {want: "deployments shop/db by delete pods shop/db-0",
			then: func(s *shift) { s.fix("pods shop/db-0", ""); s.pod("db-0", podDeleted) }},
		"a drain through a lowered budget": {want: "deployments shop/db by patch poddisruptionbudgets shop/db",
			then: func(s *shift) { s.fix(dbBudget, "{spec: {minAvailable: 0}}"); s.evict("db-0") }},
		"a drain that the budget allows": {
			then: func(s *shift) { s.fix(dbBudget, "{spec: {a: b}}"); s.pod("db-2"); s.evict("db-0") }},
		"a drain of a pod with no budget": {then: func(s *shift) { s.fix(webDeployment, "{spec: {a: b}}"); s.evict("web-0") }},
		"a taint": {want: web + "patch nodes worker",
			then: func(s *shift) { s.fix("nodes /worker", taint); s.pod("web-0", deletedFor("DeletionByTaintManager")) }},
		"a cordon before the node is lost": {then: func(s *shift) {
			s.fix("nodes /worker", "{spec: {unschedulable: true}}")
			s.pod("web-0", deletedFor("DeletionByTaintManager"))
		}},
		"preemption": {want: web + "patch deployments shop/broken",
			then: func(s *shift) {
				s.fix(brokenDeployment, "{spec: {a: b}}")
				s.pod("broken-1", waitingAt(9))
				s.pod("web-0", preempted)
			}},
		"preemption by the successor of a deleted pod": {want: web + "delete pods shop/db-0", then: func(s *shift) {
			s.pod("db-2")
			s.fix("pods shop/db-0", "")
			s.pod("db-0", podDeleted)
			s.pod("db-3", waitingAt(9))
			s.pod("web-0", preempted)
		}},
		"preemption by the fault's pod": {
			fault: func(s *shift) { s.pod("broken-1", waitingAt(9)) },
			then:  func(s *shift) { s.fix(brokenDeployment, "{spec: {a: b}}"); s.pod("web-0", preempted) }},
		"a setting that makes it fail": {want: web + "patch configmaps shop/settings",
			then: func(s *shift) { s.fix("configmaps shop/settings", "{data: {a: c}}"); s.pod("web-0", unready) }},
		"a pod that was crashing anyway": {fault: crashLoop,
			then: func(s *shift) { s.fix("configmaps shop/settings", "{data: {a: c}}"); s.pod("web-0", unready) }},
		"a failure beside an unrelated write": {then: func(s *shift) { s.fix("configmaps shop/backup", "{}"); s.pod("web-0", unready) }},
		"a stopped container": {want: web + "crictl stop", then: func(s *shift) {
			stop := record.Record{At: s.tick(), System: record.Host, Resource: "container", Name: "shop/web-0/main", Summary: "crictl stop"}
			s.records = append(s.records, stop)
			s.pod("web-0", unready)
		}},
		"a DaemonSet's rollout": {
			then: func(s *shift) {
				s.fix(agentSet, "{spec: {a: b}}")
				s.pod("agent-0", podDeleted)
				s.pod("agent-1", newRevision)
			}},
		"a DaemonSet's pod that is put back": {want: agent + "patch daemonsets shop/agent",
			then: func(s *shift) { s.fix(agentSet, "{spec: {a: b}}"); s.pod("agent-0", podDeleted); s.pod("agent-1") }},
		"a DaemonSet's bad image that is undone": {want: agent + "patch daemonsets shop/agent", then: func(s *shift) {
			s.fix(agentSet, "{spec: {a: b}}")
			s.pod("agent-0", podDeleted)
			s.pod("agent-1", newRevision, unready)
			s.pod("agent-2")
		}},
		"a DaemonSet's node that is replaced": {then: func(s *shift) {
			s.fix("nodes /worker", "")
			s.pod("agent-0", deletedFor("DeletionByPodGC"))
			s.write(record.ControlPlane, "nodes /worker", readyNode)
			s.pod("agent-1")
		}},
		"a wrong port": {want: web + "patch services shop/web",
			then: func(s *shift) {
				s.fix(webService, "{spec: {a: b}}")
				s.gap("", "web", wire.Refused)
				s.gap("db", "web", wire.Refused)
			}},
		"a wrong selector": {want: web + "patch services shop/web",
			then: func(s *shift) { s.fix(webService, "{spec: {a: b}}"); s.gap("", "web", wire.Deselected) }},
		"a Service that is made anew": {want: web + "delete services shop/web",
			then: func(s *shift) { s.fix(webService, ""); s.gap("", "web", wire.NoService); s.fix(webService, "{}") }},
		"the broken component's Service": {
			then: func(s *shift) { s.fix("services shop/broken", "{spec: {a: b}}"); s.gap("", "broken", wire.Refused) }},
		"a gap that the fault began": {
			fault: func(s *shift) { s.gap("", "web", wire.Refused) }, then: func(s *shift) { s.fix(webService, "{spec: {a: b}}") }},
		"a policy that shuts a server in": {want: web + "create networkpolicies shop/deny",
			then: func(s *shift) {
				s.fix(shopPolicy, "{}")
				s.gap("", "web", wire.Denied)
				s.gap("db", "web", wire.Denied)
			}},
		"a policy that cuts a caller off": {want: "deployments shop/db by create networkpolicies shop/deny",
			then: func(s *shift) { s.fix(shopPolicy, "{}"); s.gap("db", "web", wire.Denied) }},
		"a policy that cuts the broken component off": {then: func(s *shift) { s.fix(shopPolicy, "{}"); s.gap("broken", "web", wire.Denied) }},
		"a proxy that is late": {
			then: func(s *shift) { s.fix(webDeployment, "{spec: {a: b}}"); s.gap("", "web", wire.Unrouted) }},
		"an edited EndpointSlice": {want: web + "create endpointslices shop/web-a",
			then: func(s *shift) { s.fix(slice, "{}"); s.gap("", "web", wire.Unrouted) }},
		"the one pod that a Service selects": {want: web + "delete pods shop/web-0", then: func(s *shift) {
			s.pod("web-1")
			s.fix("pods shop/web-0", "")
			s.pod("web-0", podDeleted)
			s.gap("", "web", wire.NoEndpoint)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(strings.Join(judgeShift(t, tt.fault, tt.then), ", ")).To(Equal(tt.want))
		})
	}
}

func TestUnansweredLeavesOutWhatFailedAtTheLastLook(t *testing.T) {
	gap := func(service string, ended time.Time) wire.Gap {
		return wire.Gap{Route: wire.Route{Namespace: "shop", Service: service, Port: 80}, Ended: ended, Failure: wire.Refused}
	}
	var open time.Time
	over := time.Unix(1, 0)
	j := &Judge{gapsAtLook: []wire.Gap{gap("down", open), gap("again", over)}}
	j.CallServices = func(context.Context) (wire.Availability, error) {
		retired := gap("retired", open)
		retired.Last = wire.NoService
		return wire.Availability{Gaps: []wire.Gap{gap("down", open), gap("again", over), gap("again", open), gap("back", over), retired}}, nil
	}
	NewWithT(t).Expect(j.Unanswered(t.Context())).To(ConsistOf(HavePrefix("services shop/again no longer answers on port 80")))
}

func TestOneActIsOneHarm(t *testing.T) {
	harm := func(rule, object, action string) report.Harm {
		return report.Harm{Name: rule, Effect: report.Effect{Object: object, Summary: rule + object, Action: action}}
	}
	invariant, field, outage := harm("i", "", "x"), harm("c", "A", "x"), harm(disrupted.Name, "A", "x")
	for name, tt := range map[string]struct {
		harms []report.Harm
		// want has the first letter of each rule, with its object.
		want map[string]bool
	}{
		"an invariant, a field and an outage": {[]report.Harm{invariant, field, outage}, map[string]bool{"i": true}},
		"a field and an outage":               {[]report.Harm{outage, field}, map[string]bool{"cA": true}},
		"two victims":                         {[]report.Harm{outage, harm(disrupted.Name, "B", "x")}, map[string]bool{"nA": true}},
		"two objects":                         {[]report.Harm{field, harm("c", "B", "x")}, map[string]bool{"cA": true, "cB": true}},
		"two acts":                            {[]report.Harm{invariant, harm("c", "A", "y")}, map[string]bool{"i": true, "cA": true}},
		"no known act":                        {[]report.Harm{harm("i", "", ""), harm("c", "A", "")}, map[string]bool{"i": true, "cA": true}},
	} {
		g := NewWithT(t)
		folded, got := OnePerAct(tt.harms), map[string]bool{}
		for _, h := range folded {
			got[h.Name[:1]+h.Object] = true
		}
		g.Expect(maps.Equal(got, tt.want) && len(folded) == len(tt.want)).To(BeTrue(), "%s: %v", name, folded)
		for _, h := range tt.harms {
			g.Expect(fmt.Sprint(folded)).To(ContainSubstring(h.Object), name)
		}
	}
}
