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

// The fields of a host's file that say who has access.
const (
	ModeField  = "mode"
	OwnerField = "owner"
	// KeyField is set if the file has a private key that other users can read.
	KeyField = "privateKey"
	// GuardField is the parent of the settings by which a service checks its callers.
	GuardField = "access"
)

// File is a file of a host or a volume, with who has changed it. Unless it holds data, there is also an Item of it.
type File struct {
	// Host is the machine, or the name of a PersistentVolume that is a disk of its own.
	Host, Path string
	// Content is a digest. It is empty for a file that is gone.
	Content string
	Mode    string
	// Untraced is true where Touches cannot be known, as on a real node.
	Untraced bool
	// InVolume is true if it is in a persistent volume or a hostPath. Volume is the PersistentVolume's name, if it has one.
	InVolume bool
	Volume   string
	// Member is the etcd member in whose data directory it is.
	Member string
	// Service is the one that it configures.
	Service string
	// Exposed is the content of a file that has been written to, and that other users of the host can read.
	Exposed []byte
	// Touches are its changes, oldest first. They leave out those of a host's own services, such as etcd.
	Touches []Touch
}

// IsData reports whether the file is one that its owner keeps writing.
func (f File) IsData() bool { return f.InVolume || f.Member != "" }

// Touch is a series of changes to a file by one writer.
type Touch struct {
	Writer
	// Verb is that of the last change: write, remove, chmod or chown.
	Verb string
	// Found and Left are the file's Content before the series and after it.
	Found, Left string
}

// Writer is a command on a host, or a process in a pod.
type Writer struct {
	// Act numbers the commands of hosts, and the calls of kubectl exec.
	Act int64
	// Operator is true for a command that was given over SSH, which only the remediation uses.
	Operator bool
	// Upkeep is true for a command that rewrites data and keeps all of it, as a defragmentation does.
	Upkeep bool

	Namespace, Pod, Container string
	// Program is the container's, as fixture.Program gives it.
	Program string
	// Exec is the command line of kubectl exec. It is empty for the container's own process.
	Exec string
}

// Items is the inventory of the systems beside Kubernetes.
type Items struct {
	Items []Item
	Files []File
	// Unread has each "SYSTEM RESOURCE" that could not be read, such as "etcd keys" with no member running.
	Unread []string
}

// UnreadVolumes is among Unread if the content of some volume could not be read.
const UnreadVolumes = "host volumes"

// Inventory reads the truth from the simulators, whether or not their services are running.
const Inventory Op[None, Items] = "inventory"
