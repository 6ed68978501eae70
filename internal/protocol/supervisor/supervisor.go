// Package supervisor installs a vSphere Supervisor's controllers into a cluster.
package supervisor

import (
	_ "embed"
	"time"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/pipeline/format"
)

var (
	//go:embed definitions.yaml
	definitions string
	//go:embed controllers.yaml
	controllers string
	// ImageDefinitions are the further definitions of a Supervisor that has a content library.
	//
	//go:embed images.yaml
	ImageDefinitions string
)

// Install is the versions to run, and how they reach vCenter.
type Install struct {
	CSIVersion, CAPIVersion string
	CSIReplicas             int32
	VMOperator, CSI         format.Endpoint
	CA                      []byte
	// CSIRetry bounds the driver's backoff, unless it is zero.
	CSIRetry time.Duration
	// ClusterID turns the driver's full sync on.
	ClusterID string
	// ImageRegistry adds the operator that turns content libraries into VM images.
	ImageRegistry bool
	// Vanilla installs only the CSI driver, as a cluster has it whose own nodes are VMs.
	Vanilla bool
}

type definition struct {
	Group, Version, Kind, Plural string
	Status                       bool
	Columns                      []column
}

// ShortNames are those of the real definition.
func (d definition) ShortNames() string {
	return map[string]string{
		"Cluster": "cl", "MachineDeployment": "md", "MachineSet": "ms", "Machine": "ma", "MachineHealthCheck": "mhc", "VirtualMachine": "vm",
	}[d.Kind]
}

type column struct{ Name, Path string }

// Definitions are the custom resource definitions.
func Definitions() string {
	const group, ready = "cluster.x-k8s.io", `.status.conditions[?(@.type=="Ready")]`
	owner := column{"Cluster", ".spec.clusterName"}
	return kube.Render(definitions, []definition{
		{group, "v1beta1", "Cluster", "clusters", true,
			[]column{{"Paused", ".spec.paused"}, {"Ready", ready + ".status"}, {"Message", ready + ".message"}}},
		{group, "v1beta1", "MachineDeployment", "machinedeployments", true,
			[]column{owner, {"Replicas", ".status.replicas"}, {"Ready", ".status.readyReplicas"}, {"Phase", ".status.phase"}}},
		{group, "v1beta1", "MachineSet", "machinesets", true, []column{owner, {"Replicas", ".spec.replicas"}}},
		{group, "v1beta1", "Machine", "machines", true,
			[]column{owner, {"ProviderID", ".spec.providerID"}, {"Phase", ".status.phase"}, {"Ready", ready + ".status"}}},
		{group, "v1beta1", "MachineHealthCheck", "machinehealthchecks", true, []column{owner}},
		{"vmoperator.vmware.com", "v1alpha2", "VirtualMachine", "virtualmachines", false, []column{
			{"Connection", ".status.connectionState"}, {"Power-State", ".status.powerState"}, {"Error", ".status.error"},
		}},
		{"cns.vmware.com", "v1alpha1", "CnsNodeVmAttachment", "cnsnodevmattachments", false,
			[]column{{"NodeUUID", ".spec.nodeuuid"}, {"Attached", ".status.attached"}}},
	})
}

type controller struct {
	Namespace, Name, Image, Provider string
	Replicas                         int32
	VCenter                          *format.Endpoint
	ClusterID                        string
	Env                              map[string]string
}

// Manifests are the controllers.
func (i Install) Manifests() string {
	all := []controller{
		{
			Namespace: "vmware-system-capw", Name: "capi-controller-manager", Image: "cluster-api-controller:" + i.CAPIVersion,
			Provider: "cluster-api", Replicas: 1,
		},
		{
			Namespace: "vmware-system-vmop", Name: "vmware-system-vmop-controller-manager", Image: "vmoperator:v1.8.6",
			Replicas: 1, VCenter: &i.VMOperator,
		},
		i.driver(),
	}
	if i.ImageRegistry {
		all = append(all, controller{
			Namespace: "vmware-system-imageregistry", Name: "vmware-system-imageregistry-controller-manager",
			Image: "image-registry-operator:v8.0.2", Replicas: 1, VCenter: &i.VMOperator,
		})
	}
	if i.Vanilla {
		all = []controller{i.driver()}
		all[0].Image = "vsphere-csi-driver:" + i.CSIVersion
	}
	return kube.Render(controllers, struct {
		Install
		Controllers []controller
	}{i, all})
}

func (i Install) driver() controller {
	env := map[string]string{}
	if i.CSIRetry > 0 {
		env[fixture.RetryVariable] = i.CSIRetry.String()
	}
	if i.ClusterID != "" {
		env[fixture.FullSyncVariable] = "true"
	}
	return controller{
		Namespace: "vmware-system-csi", Name: "vsphere-csi-controller", Image: "vsphere-csi-controller:" + i.CSIVersion,
		Replicas: i.CSIReplicas, VCenter: &i.CSI, ClusterID: i.ClusterID, Env: env,
	}
}
