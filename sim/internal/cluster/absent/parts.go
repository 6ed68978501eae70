package absent

import "github.com/relapse-harness/relapse/internal/protocol/site"

// part is something that real clusters have, and that the embedded one has only if a scenario or a site installs it.
// Its lists are words with spaces between them.
type part struct {
	name string
	// distribution is empty if every distribution has it.
	distribution  site.Distribution
	onlyOnVSphere bool
	realOnKind    bool
	namespaces    string
	// objects are patterns of RESOURCE/NAME. One whose name is generated has none, and so is missed only in a list.
	objects string
	// apps are the values that its labels app and k8s-app may have.
	apps string
}

var parts = []part{
	{
		name: "kube-proxy", distribution: site.Kubeadm, realOnKind: true, namespaces: "kube-system", apps: "kube-proxy",
		objects: "daemonsets/kube-proxy configmaps/kube-proxy serviceaccounts/kube-proxy pods/",
	},
	{
		name: "the CNI plugin", distribution: site.Kubeadm, namespaces: "kube-system calico-system kube-flannel",
		apps:    "antrea calico-node cilium flannel kindnet",
		objects: "daemonsets/antrea-agent daemonsets/calico-node daemonsets/cilium daemonsets/kube-flannel-ds daemonsets/kindnet pods/",
	},
	{
		name: "CoreDNS", realOnKind: true, namespaces: "kube-system", apps: "kube-dns",
		objects: "deployments/coredns configmaps/coredns serviceaccounts/coredns services/kube-dns endpoints/kube-dns " +
			"endpointslices/ replicasets/ pods/",
	},
	{
		name: "metrics-server", namespaces: "kube-system", apps: "metrics-server",
		objects: "deployments/metrics-server services/metrics-server pods/",
	},
	{
		name: "kubeadm's settings", distribution: site.Kubeadm, realOnKind: true, namespaces: "kube-system",
		objects: "configmaps/kubeadm-config configmaps/kubelet-config",
	},
	{name: "cluster-info", distribution: site.Kubeadm, realOnKind: true, namespaces: "kube-public", objects: "configmaps/cluster-info"},
	{name: "kubeadm's bindings", distribution: site.Kubeadm, realOnKind: true, objects: "clusterrolebindings/kubeadm:*"},
	{name: "the election of leaders", namespaces: "kube-system", objects: "leases/kube-controller-manager leases/kube-scheduler"},
	{name: "the nodes' CSI drivers", realOnKind: true, objects: "csinodes/*"},
	{name: "vSphere's storage classes", onlyOnVSphere: true, objects: "storageclasses/*"},
	{name: "vSphere's CSIDriver", onlyOnVSphere: true, objects: "csidrivers/csi.vsphere.vmware.com"},
	{
		name: "vsphere-csi-node", onlyOnVSphere: true, namespaces: "vmware-system-csi", apps: "vsphere-csi-node",
		objects: "daemonsets/vsphere-csi-node pods/",
	},
	{
		name: "the CSI controller's sidecars", onlyOnVSphere: true, namespaces: "vmware-system-csi", apps: "vsphere-csi-controller",
		objects: "pods/",
	},
}
