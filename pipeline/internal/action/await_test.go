package action

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
)

// met stands for no complaint from a goal.
const met = ""

// expectGoal checks that a goal is met, or that it is unmet and its error has the complaint.
func (p *platform) expectGoal(goal Goal, complaint string) {
	p.t.Helper()
	err := goal.Met(p.t.Context(), p.Systems)
	if complaint == met {
		p.Expect(err).NotTo(HaveOccurred())
		return
	}
	p.Expect(err).To(MatchError(ContainSubstring(complaint)))
}

func attachmentTo(node, failure string) string {
	return yamlObject("cns.vmware.com/v1alpha1", "CnsNodeVmAttachment", "namespace: team, name: disk",
		fmt.Sprintf("spec: {nodeuuid: %s}, status: {error: %q}", node, failure))
}

func TestAwaitSession(t *testing.T) {
	plain := yamlObject("storage.k8s.io/v1", "VolumeAttachment", "name: plain",
		fmt.Sprintf("spec: {attacher: %s}, status: {attachError: {message: %q}}", "csi.vsphere.vmware.com", DeadSession))
	for name, c := range map[string]struct{ attachment, complaint string }{
		"no error":                       {attachmentTo("vm", ""), met},
		"another error":                  {attachmentTo("vm", Overloaded), met},
		"a dead session":                 {attachmentTo("vm", DeadSession), "attachment disk: " + DeadSession},
		"the same, in a vanilla cluster": {plain, "attachment plain: " + DeadSession},
	} {
		t.Run(name, func(t *testing.T) {
			newPlatform(t, interceptor.Funcs{}, c.attachment).expectGoal(AwaitSession{}, c.complaint)
		})
	}
}

func TestAwaitWorkers(t *testing.T) {
	const summary = access.Monit + "summary"
	for state, complaint := range map[string]string{
		"running":       met,
		"not monitored": `monit on worker/1 has kubelet as "not monitored"`,
		"initializing":  `monit on worker/1 has kubelet as "initializing"`,
	} {
		t.Run(state, func(t *testing.T) {
			p := newPlatform(t, interceptor.Funcs{})
			fakes.Director{Hosts: map[string]map[string]fakes.Answer{
				"master/0": {summary: fakes.Jobs("etcd", "running")},
				"worker/0": {summary: fakes.Jobs("kubelet", "running")},
				"worker/1": {summary: fakes.Jobs("kubelet", state)},
			}}.Install(t, p.Systems)
			p.expectGoal(AwaitWorkers{}, complaint)
		})
	}
}

func TestAwaitMember(t *testing.T) {
	p := newPlatform(t, interceptor.Funcs{})
	p.expectGoal(AwaitMember{}, "the target has no etcd")

	etcd := &fakes.Etcd{Members: []fakes.Handshake{fakes.Good, fakes.NoCertificate, fakes.Expired}}
	urls := etcd.Install(t, p.Systems)
	p.expectGoal(AwaitMember{URL: urls[0]}, met)
	p.expectGoal(AwaitMember{URL: urls[1]}, TLSAlert)
	p.expectGoal(AwaitMember{URL: urls[2]}, "certificate has expired")
}

func TestAwaitNodes(t *testing.T) {
	driver := func(available int) string {
		return yamlObject("apps/v1", "Deployment", "namespace: csi, name: driver", fmt.Sprintf("status: {availableReplicas: %d}", available))
	}
	machine := func(name, cluster, phase string) string {
		return yamlObject(CAPI+"/v1beta2", "Machine", fmt.Sprintf("namespace: team, name: %s, uid: %[1]s", name),
			fmt.Sprintf("spec: {clusterName: %s}, status: {phase: %s}", cluster, phase))
	}
	lost := Node{VM: VM{UUID: "lost-vm"}, Machine: access.Ref{Namespace: "team", Name: "lost", UID: "lost"}, Cluster: "c"}
	working, replacement := driver(1), machine("new", "c", "Running")
	overloaded := attachmentTo("healthy-vm", Overloaded)
	for name, c := range map[string]struct {
		objects   []string
		flood     bool
		complaint string
	}{
		"the node is replaced":        {[]string{working, replacement, attachmentTo("healthy-vm", "")}, true, met},
		"the driver is down":          {[]string{driver(0), replacement}, false, "the CSI controller has no replica available"},
		"the lost Machine remains":    {[]string{working, machine("lost", "c", "Running")}, false, "machine lost is Running"},
		"its replacement is starting": {[]string{working, machine("new", "c", "Provisioning")}, false, "machine new is Provisioning"},
		"an update in place":          {[]string{working, machine("new", "c", "Updating")}, false, met},
		"another cluster is starting": {[]string{working, replacement, machine("far", "other", "Provisioning")}, false, met},
		"its attachment remains":      {[]string{working, replacement, attachmentTo("lost-vm", "")}, false, "disk is still there"},
		"the flood goes on":           {[]string{working, replacement, overloaded}, true, "attachment disk: " + Overloaded},
		"the plan found no flood":     {[]string{working, replacement, overloaded}, false, met},
	} {
		t.Run(name, func(t *testing.T) {
			await := AwaitNodes{Nodes: []Node{lost}, Driver: Key{Namespace: "csi", Name: "driver"}, Flood: c.flood}
			newPlatform(t, interceptor.Funcs{}, c.objects...).expectGoal(await, c.complaint)
		})
	}
}
