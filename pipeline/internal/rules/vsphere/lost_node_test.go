package vsphere

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	vimtypes "github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

const (
	inaccessible = vimtypes.VirtualMachineConnectionStateInaccessible
	driverLog    = "/api/v1/namespaces/vmware-system-csi/pods/vsphere-csi-controller-0/log"
)

var runningDriver = ruletest.App{
	Namespace: driver.Namespace, Name: driver.Name, Pods: []string{ruletest.Running, ruletest.Running}, Status: "availableReplicas: 2",
}.YAML()

func attachment(failure string) string {
	return ruletest.Object("cns.vmware.com/v1alpha1 CnsNodeVmAttachment", "n/a", fmt.Sprintf("status: {error: %q}", failure))
}

// logging has the driver log some words at each of these times before now.
func logging(words string, ago ...time.Duration) map[string]http.HandlerFunc {
	var log string
	for _, before := range ago {
		log += ruletest.Now.Add(-before).Format(time.RFC3339Nano) + " " + words + "\n"
	}
	return map[string]http.HandlerFunc{driverLog: ruletest.Text(http.StatusOK, log)}
}

func capi(kind, name, body string) string {
	return ruletest.Object(action.CAPI+"/v1beta2 "+kind, "n/"+name, body)
}

// tenant is a cluster with one Machine. The fields are those of Cluster API's v1beta2, since the scenarios cover v1beta1.
type tenant struct {
	state                   vimtypes.VirtualMachineConnectionState
	strangers               int
	poweredOn               bool
	nodeReady, checkSpec    string
	release, selector       string
	clusterSpec, machineHas string
	more                    []string
	paths                   map[string]http.HandlerFunc
	driver                  string
}

func (c tenant) look(t *testing.T) findings.Result {
	vcenter := access.New(format.Target{})
	states := slices.Repeat([]vimtypes.VirtualMachineConnectionState{cmp.Or(c.state, inaccessible)}, 1+c.strangers)
	vm := fakes.VCenter(t, vcenter, states...)[0]
	if c.poweredOn {
		vm.Runtime.PowerState = vimtypes.VirtualMachinePowerStatePoweredOn
	}
	s := ruletest.Cluster{Paths: c.paths, Objects: append(c.more, cmp.Or(c.driver, runningDriver),
		ruletest.Object("Deployment", "capi/capi, labels: {cluster.x-k8s.io/provider: cluster-api}",
			`spec: {replicas: 1, template: {spec: {containers: [{image: "registry:5000/capi:`+cmp.Or(c.release, "v1.11.0")+`"}]}}}`),
		capi("Cluster", "c", "spec: {"+c.clusterSpec+"}"),
		capi("Machine", "m, "+cmp.Or(c.machineHas, "labels: {pool: a}"), "spec: {clusterName: c, providerID: 'vsphere://"+vm.Config.Uuid+"'}, "+
			"status: {phase: Running, conditions: [{type: NodeReady, lastTransitionTime: @1h, status: '"+cmp.Or(c.nodeReady, "Unknown")+"'}]}"),
		capi("MachineHealthCheck", "h", "spec: {"+c.checkSpec+"clusterName: c, selector: {matchLabels: {pool: "+cmp.Or(c.selector, "a")+"}}}"),
	)}.Start(t)
	s.VCenter = vcenter.VCenter
	status := map[string]fakes.Answer{"service-control --status vmware-vpxd": {Output: "Running:"}}
	fakes.Director{Hosts: map[string]map[string]fakes.Answer{"vcenter": status}}.Install(t, s.Systems)
	s.Hosts = []format.Host{{Name: "vcenter", Role: format.RoleVCenter}}
	return findings.Look(t, s.Systems)
}

func TestLostNode(t *testing.T) {
	const (
		replace = "ReplaceMachine Unregister! Revoke "
		quiet   = replace + "AwaitNodes"
		flood   = "Scale " + replace + "VPXD! VPXD Scale AwaitNodes"
	)
	overloaded := []string{attachment(action.Overloaded)}
	batch := ruletest.Object("cns.vmware.com/v1alpha1 CnsNodeVMBatchAttachment", "n/b",
		`status: {volumes: [{persistentVolumeClaim: {conditions: [{status: "False", message: `+action.Overloaded+`}]}}]}`)
	for name, c := range map[string]struct {
		tenant
		plan, words string
	}{
		"inaccessible":                     {tenant{}, quiet, "mark Machine m"},
		"orphaned":                         {tenant{state: "orphaned"}, quiet, "as orphaned"},
		"disconnected":                     {tenant{state: "disconnected"}, "escalate", "may still be running"},
		"powered on":                       {tenant{poweredOn: true}, "escalate", "not powered off"},
		"its node has a heartbeat":         {tenant{nodeReady: "True"}, "escalate", "still reports as healthy"},
		"within the health check's limit":  {tenant{checkSpec: "maxUnhealthy: 1, "}, quiet, ""},
		"over the health check's limit":    {tenant{checkSpec: "remediation: {triggerIf: {unhealthyLessThanOrEqualTo: 40%}}, "}, "escalate", "MachineHealthCheck h"},
		"over its limit in v1beta1":        {tenant{checkSpec: "maxUnhealthy: 0, ", release: "v1.6.0"}, "escalate", "MachineHealthCheck h"},
		"no health check covers it":        {tenant{selector: "other"}, quiet, "delete Machine m"},
		"an old Cluster API":               {tenant{release: "v1.6.0"}, quiet, "delete Machine m"},
		"paused":                           {tenant{clusterSpec: "paused: true"}, "escalate", "the cluster is paused"},
		"opted out":                        {tenant{machineHas: "annotations: {cluster.x-k8s.io/skip-remediation: ''}"}, "escalate", "skip-remediation"},
		"control plane":                    {tenant{machineHas: "labels: {cluster.x-k8s.io/control-plane: ''}"}, "escalate", "control-plane node"},
		"among other tenants' VMs":         {tenant{strangers: mostAtOnce + 1}, quiet, ""},
		"a flood":                          {tenant{more: overloaded, paths: logging(action.Overloaded, time.Second)}, flood, "back to 2"},
		"a flood, in batches":              {tenant{more: []string{batch}, paths: logging(action.Overloaded, time.Second)}, flood, ""},
		"errors of a burst that has ended": {tenant{more: overloaded, paths: logging(action.Overloaded, 4*time.Minute)}, quiet, ""},
		"a driver that heal left stopped": {
			tenant{driver: ruletest.Object("Deployment", driverSubject+", annotations: {relapse/stopped-from: '3'}", "spec: {replicas: 0}")},
			replace + "Scale AwaitNodes", "back to 3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, result := NewWithT(t), c.look(t)
			g.Expect(result.Failures).To(BeEmpty())
			g.Expect(result.Summaries()).To(ConsistOf("node-vm-inaccessible node-0: " + c.plan))
			g.Expect(fmt.Sprint(result.Evidence(), result.Diagnoses[0].Steps)).To(ContainSubstring(c.words))
		})
	}
}

func TestConnectedNodesAreNoFindingEvenInABurst(t *testing.T) {
	NewWithT(t).Expect(tenant{state: "connected", more: []string{attachment(action.Overloaded)}}.look(t)).To(BeZero())
}
