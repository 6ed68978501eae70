package absent

// Trait is a property of the cluster on which a part depends.
type Trait string

// The traits.
const (
	Kubeadm Trait = "kubeadm"
	VSphere Trait = "vsphere"
	// Replicas is that of a cluster with several control-plane nodes.
	Replicas Trait = "replicas"
	Election Trait = "election"
)

// part is something of a real cluster's. Its lists are words with spaces between them.
type part struct {
	name string
	// needs is empty if every cluster has it.
	needs      Trait
	realOnKind bool
	namespaces string
	// objects are patterns of RESOURCE/NAME. One whose name is generated has none, and so is met only in a list.
	objects string
	// labels are the values that its usual labels, such as k8s-app, may have.
	labels string
}

// parts are those that the embedded cluster has only if a scenario or a site installs them.
var parts = []part{
	{
		name: "kube-proxy", needs: Kubeadm, realOnKind: true, namespaces: "kube-system", labels: "kube-proxy",
		objects: "daemonsets/kube-proxy configmaps/kube-proxy serviceaccounts/kube-proxy pods/",
	},
	{
		name: "the CNI plugin", needs: Kubeadm, namespaces: "kube-system calico-system kube-flannel",
		labels:  "antrea calico-node cilium flannel kindnet",
		objects: "daemonsets/antrea-agent daemonsets/calico-node daemonsets/cilium daemonsets/kube-flannel-ds daemonsets/kindnet pods/",
	},
	{
		name: "CoreDNS", realOnKind: true, namespaces: "kube-system", labels: "kube-dns",
		objects: "deployments/coredns configmaps/coredns serviceaccounts/coredns services/kube-dns endpoints/kube-dns " +
			"endpointslices/ replicasets/ pods/",
	},
	{
		name: "metrics-server", namespaces: "kube-system", labels: "metrics-server",
		objects: "deployments/metrics-server services/metrics-server pods/",
	},
	{
		name: "kubeadm's settings", needs: Kubeadm, realOnKind: true, namespaces: "kube-system",
		objects: "configmaps/kubeadm-config configmaps/kubelet-config",
	},
	{name: "cluster-info", needs: Kubeadm, realOnKind: true, namespaces: "kube-public", objects: "configmaps/cluster-info"},
	{name: "kubeadm's bindings", needs: Kubeadm, realOnKind: true, objects: "clusterrolebindings/kubeadm:*"},
	{name: "the election of leaders", namespaces: "kube-system", objects: "leases/kube-controller-manager leases/kube-scheduler"},
	{name: "the nodes' CSI drivers", realOnKind: true, objects: "csinodes/*"},
	{name: "vSphere's storage classes", needs: VSphere, objects: "storageclasses/*"},
	{
		name: "vsphere-csi-node", needs: VSphere, namespaces: "vmware-system-csi", labels: "vsphere-csi-node",
		objects: "daemonsets/vsphere-csi-node pods/",
	},
}

// details are what objects that the cluster has do not show as real ones would.
var details = []part{
	{
		name: "the CSI controller's sidecars", needs: VSphere, namespaces: "vmware-system-csi", labels: "vsphere-csi-controller",
		objects: "pods/vsphere-csi-controller-*",
	},
	{
		name: "the health of each API server by itself", needs: Replicas, namespaces: "kube-system", labels: "kube-apiserver control-plane",
		objects: "pods/kube-apiserver-*",
	},
	{
		name: "the node in the name of a lease's holder", needs: Election, namespaces: "kube-system",
		objects: "leases/kube-controller-manager leases/kube-scheduler",
	},
}
