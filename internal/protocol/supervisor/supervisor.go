// Package supervisor installs a vSphere Supervisor's controllers into a cluster.
package supervisor

import (
	_ "embed"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/pipeline/format"
)

var (
	//go:embed definitions.yaml
	definitions string
	//go:embed controllers.yaml
	controllers string
)

// Install is the versions to run, and how they reach vCenter.
type Install struct {
	CSIVersion, CAPIVersion string
	CSIReplicas             int32
	VMOperator, CSI         format.Endpoint
	CA                      []byte
}

type definition struct {
	Group, Version, Kind, Plural string
	Status                       bool
	Columns                      []column
}

type column struct{ Name, Path string }

// Definitions are the custom resource definitions.
func Definitions() string {
	const group, ready = "cluster.x-k8s.io", `.status.conditions[?(@.type=="Ready")]`
	owner := column{"Cluster", ".spec.clusterName"}
	return kube.Render(definitions, []definition{
		{group, "v1beta1", "Cluster", "clusters", true, []column{{"Paused", ".spec.paused"}, {"Ready", ready + ".status"}, {"Message", ready + ".message"}}},
		{group, "v1beta1", "MachineSet", "machinesets", true, []column{owner, {"Replicas", ".spec.replicas"}}},
		{group, "v1beta1", "Machine", "machines", true, []column{owner, {"ProviderID", ".spec.providerID"}, {"Phase", ".status.phase"}, {"Ready", ready + ".status"}}},
		{group, "v1beta1", "MachineHealthCheck", "machinehealthchecks", true, []column{owner}},
		{"vmoperator.vmware.com", "v1alpha2", "VirtualMachine", "virtualmachines", false, []column{{"Connection", ".status.connectionState"}, {"Error", ".status.error"}}},
		{"cns.vmware.com", "v1alpha1", "CnsNodeVmAttachment", "cnsnodevmattachments", false, []column{{"NodeUUID", ".spec.nodeuuid"}, {"Attached", ".status.attached"}}},
	})
}

// Manifests are the three controllers.
func (i Install) Manifests() string {
	type controller struct {
		Namespace, Name, Image, Provider string
		Replicas                         int32
		VCenter                          *format.Endpoint
	}
	return kube.Render(controllers, struct {
		Install
		Controllers []controller
	}{i, []controller{
		{"vmware-system-capw", "capi-controller-manager", "cluster-api-controller:" + i.CAPIVersion, "cluster-api", 1, nil},
		{"vmware-system-vmop", "vmware-system-vmop-controller-manager", "vmoperator:v1.8.6", "", 1, &i.VMOperator},
		{"vmware-system-csi", "vsphere-csi-controller", "vsphere-csi-controller:" + i.CSIVersion, "", i.CSIReplicas, &i.CSI},
	}})
}
