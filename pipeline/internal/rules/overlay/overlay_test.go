package overlay

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
)

// site is a healthy platform with one worker, one master and one ESXi host.
type site struct {
	fakes.Director
	nsx map[string]string
}

const (
	summary    = access.Monit + "summary"
	ping       = "vmkping ++netstack=vxlan 192.0.2.1 -d -s "
	tunnel     = "vmk10  10  IPv4  192.0.2.1  255.255.255.0  1600  vxlan\n"
	statusPath = "transport-zones/transport-node-status"
	tasks      = "tasks --recent=200 --json"
)

func list(items ...string) string { return `{"results": [` + strings.Join(items, ",") + `]}` }

func node(name, maintenance, switchType string) string {
	return fmt.Sprintf(`{"id": %q, "display_name": %[1]q, "maintenance_mode": %q, "host_switch_spec": {"host_switches": [{
		"host_switch_type": %q, "ip_assignment_spec": {}, "host_switch_profile_ids": [{"key": "UplinkHostSwitchProfile", "value": "up"}]}]}}`,
		name, maintenance, switchType)
}

func ranges(start, end int) string {
	return fmt.Sprintf(`{"allocation_ranges": [{"start": "192.0.2.%d", "end": "192.0.2.%d"}]}`, start, end)
}

func endpoint(name, to string) string {
	return fmt.Sprintf("INFO vmware_nsxlib.v3.cluster Endpoint 'https://%s' changing from state 'X' to '%s'\nINFO other\n", name, to)
}

func healthySite() site {
	return site{
		fakes.Director{
			Printed: map[string]string{"env --json": fakes.Table(`{"post_deploy_scripts": "true"}`), "manifest": "external_hostname: a-b"},
			Hosts: map[string]map[string]fakes.Answer{
				"worker/0": {summary: fakes.Jobs("kubelet", "running", agentJob, "running")},
				"master/0": {readNCPLog: {Output: endpoint("a", "DOWN") + endpoint("a", "UP")}},
				"esxi": {
					showInterfaces:      {Output: tunnel + "vmk50  x  IPv4  192.0.2.2  255.255.0.0  1500  hyperbus\n"},
					action.ShowChannels: {Output: "HEALTHY"}, ping + "56": {}, ping + "1572": {},
				},
			},
		},
		map[string]string{
			"cluster/status":          `{"mgmt_cluster_status": {"status": "STABLE"}, "control_cluster_status": {"status": "STABLE"}}`,
			"transport-nodes":         list(node("esxi", "DISABLED", "NVDS")),
			statusPath:                list(`{"node_uuid": "esxi", "status": "UP"}`),
			"host-switch-profiles/up": `{"id": "up", "mtu": 1600}`,
			"pools/ip-pools":          list(`{"id": "a", "subnets": [`+ranges(1, 9)+`]}`, `{"id": "b", "subnets": [`+ranges(10, 19)+`]}`),
		},
	}
}

func (s site) look(t *testing.T) findings.Result {
	systems := access.New(format.Target{})
	s.Install(t, systems)
	fakes.NSX(t, systems, s.nsx)
	// The host has no address, so its commands go to the fake director too.
	systems.Hosts = []format.Host{{Name: "esxi", Role: format.RoleESXi}}
	return findings.Look(t, systems)
}

func TestOverlay(t *testing.T) {
	stopAgent := func(s site) {
		s.Hosts["worker/0"][summary] = fakes.Jobs("kubelet", "running", agentJob, "not monitored")
		s.Hosts["esxi"][action.ShowChannels] = fakes.Answer{Output: "COMMUNICATION_ERROR"}
	}
	lowerMTU := func(s site) {
		s.nsx["host-switch-profiles/up"] = `{"id": "up", "mtu": 1500}`
		s.Hosts["esxi"][ping+"1572"] = fakes.Answer{Output: "Message too long\n100% packet loss", Status: 1}
	}
	failErrand := func(s site) {
		s.Printed[tasks] = fakes.Table(`{"state": "done", "description": "run errand apply-addons from deployment x", "result": "1 errored"}`)
	}
	manager := func(path, answer string) func(site) { return func(s site) { s.nsx[path] = answer } }
	host := func(name, command, output string) func(site) {
		return func(s site) { s.Hosts[name][command] = fakes.Answer{Output: output} }
	}
	bosh := func(arguments, output string) func(site) { return func(s site) { s.Printed[arguments] = output } }
	nodeDown := manager(statusPath, list(`{"node_uuid": "esxi", "status": "DOWN"}`))
	type faults = []func(site)
	for name, c := range map[string]struct {
		faults faults
		want   []string
	}{
		"healthy":          {},
		"no post-deploy":   {faults{bosh("env --json", fakes.Table(`{"post_deploy_scripts": "false"}`))}, []string{"post-deploy-off director: escalate"}},
		"an underscore":    {faults{bosh("manifest", "external_hostname: a_b")}, []string{"hostname-underscore a_b: escalate"}},
		"a node is down":   {faults{nodeDown}, []string{"nsx-unhealthy esxi: escalate"}},
		"in maintenance":   {faults{nodeDown, manager("transport-nodes", list(node("esxi", "ENABLED", "NVDS")))}, nil},
		"a stopped agent":  {faults{stopAgent}, []string{"node-agent-down worker/0: Monit"}},
		"a low MTU":        {faults{lowerMTU}, []string{"overlay-mtu up: SetMTU!"}},
		"no hyperbus":      {faults{host("esxi", showInterfaces, tunnel)}, []string{"hyperbus-missing esxi: escalate"}},
		"a broken channel": {faults{host("esxi", action.ShowChannels, "COMMUNICATION_ERROR")}, []string{"hyperbus-unhealthy esxi: RestartCfgAgent!"}},
		"a small switch":   {faults{host("esxi", ping+"1572", "100% packet loss")}, []string{"physical-mtu underlay: escalate"}},
		"NCP has lost all": {faults{host("master/0", readNCPLog, endpoint("a", "DOWN"))}, []string{"ncp-disconnected ncp: Monit Monit"}},
		"NCP has lost one": {faults{host("master/0", readNCPLog, endpoint("a", "UP")+endpoint("b", "DOWN"))}, nil},
		"an unstable cluster": {
			faults{nodeDown, manager("cluster/status", `{"control_cluster_status": {"status": "UNSTABLE"}}`)},
			[]string{"nsx-unhealthy control-cluster: escalate"},
		},
		"another tenant's node is down": {faults{
			manager("transport-nodes", list(node("esxi", "", "NVDS"), node("theirs", "", "NVDS"))),
			manager(statusPath, list(`{"node_uuid": "esxi", "status": "UP"}`, `{"node_uuid": "theirs", "status": "DOWN"}`)),
		}, nil},
		"a low MTU on a VDS, which no profile sets": {
			faults{lowerMTU, manager("transport-nodes", list(node("esxi", "", "VDS")))}, []string{"overlay-mtu esxi: escalate"},
		},
		"pools that overlap, in the Policy API": {faults{
			manager("pools/ip-pools", ""), manager("/policy/api/v1/infra/ip-pools", list(`{"id": "b"}`, `{"id": "a"}`)),
			manager("/policy/api/v1/infra/ip-pools/a/ip-subnets", list(ranges(1, 10))),
			manager("/policy/api/v1/infra/ip-pools/b/ip-subnets", list(ranges(10, 19))),
		}, []string{"ip-pool-overlap a,b: escalate"}},
		"a failed errand is run once, after the last repair": {
			faults{stopAgent, lowerMTU, failErrand}, []string{"node-agent-down worker/0: Monit", "overlay-mtu up: SetMTU! AwaitWorkers RunErrand!"},
		},
		"a node that is down hides no other fault, and keeps the errand back": {
			faults{nodeDown, stopAgent, failErrand}, []string{"node-agent-down worker/0: Monit", "nsx-unhealthy esxi: escalate"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), healthySite()
			for _, fault := range c.faults {
				fault(s)
			}
			result := s.look(t)
			g.Expect(result.Failures).To(BeEmpty())
			g.Expect(result.Summaries()).To(Equal(c.want))
		})
	}
}

func TestAnEmptyAnswerIsNotHealth(t *testing.T) {
	for path := range healthySite().nsx {
		s := healthySite()
		s.nsx[path] = "{}"
		result := s.look(t)
		NewWithT(t).Expect(result).To(And(HaveField("Diagnoses", BeEmpty()), HaveField("Failures", Not(BeEmpty()))), path)
	}
}
