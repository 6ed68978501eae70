package wire

// Item is one lasting thing in a system beside Kubernetes.
type Item struct {
	// System is etcd, vcenter, nsx or host.
	System string
	// Resource is the kind of thing, in the plural: vms, volumes, permissions, files, jobs, members, keys.
	Resource string
	// Host is the machine that has a file or a job.
	Host string
	Name string
	// Fields are its settings. They leave out what changes by itself, and hold a digest in place of any content or secret.
	Fields map[string]string
	// Inert is true if one more of its kind grants nothing and restricts nobody, as with a file in /tmp or a snapshot file.
	Inert bool
}

// Items is the inventory of the systems beside Kubernetes.
type Items struct {
	Items []Item
	// Unread has each "SYSTEM RESOURCE" that could not be read, such as "etcd keys" with no member running.
	Unread []string
}

// Inventory reads the truth from the simulators, whether or not their services are running.
const Inventory Op[None, Items] = "inventory"
