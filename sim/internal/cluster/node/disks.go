package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// AttachTimeout is how long a pod waits for its volumes before the kubelet says so. A real one waits two minutes.
const AttachTimeout = 5 * time.Second

// errAttaching is a wait that is not yet worth an event.
var errAttaching = errors.New("a volume is not attached yet")

// Disks holds the content of the volumes that outlive a pod. The zero value is ready to use.
type Disks struct {
	mu sync.Mutex
	// hosts has the disk of each node's host, and others has those that no host has.
	hosts, others map[string]*disk.Disk
	// homes has the node on which each folder of a PersistentVolume was first used. A pod on another node is given that one.
	homes map[string]string
	nodes []*Node
}

func (d *Disks) add(n *Node) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nodes = append(d.nodes, n)
}

// SetHost makes a host's files those of its node.
func (d *Disks) SetHost(node string, files *disk.Disk) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hosts == nil {
		d.hosts = map[string]*disk.Disk{}
	}
	d.hosts[node] = files
	for _, n := range d.nodes {
		if n.name == node {
			n.install(files.Memory())
		}
	}
}

// Files lists the content of the disks that belong to no host.
func (d *Disks) Files(context.Context) (all []wire.File, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(d.others)) {
		files, err := d.others[key].Files(nil)
		if err != nil {
			return nil, err
		}
		all = append(all, files...)
	}
	return all, nil
}

// whole is a disk that holds one PersistentVolume, or that stands in for a node's host.
func (d *Disks) whole(key, name string) *disk.Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.others == nil {
		d.others = map[string]*disk.Disk{}
	}
	if d.others[key] == nil {
		d.others[key] = disk.New(name, shell.NewMemory())
		d.others[key].Keep("/", name)
	}
	return d.others[key]
}

// home is the node whose folder a pod on this node is given.
func (d *Disks) home(node, folder string, persistent *corev1.PersistentVolume) string {
	// The scheduler keeps such a volume's pods on its node, and another node can have another volume at the same path.
	if persistent.Spec.NodeAffinity != nil {
		return node
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.homes == nil {
		d.homes = map[string]string{}
	}
	if d.homes[folder] == "" {
		d.homes[folder] = node
	}
	return d.homes[folder]
}

// onNode is a folder of a node. name is that of its PersistentVolume, if it has one.
func (d *Disks) onNode(node, folder, name string, readOnly bool) *volume {
	folder = path.Clean("/" + folder)
	d.mu.Lock()
	files := d.hosts[node]
	d.mu.Unlock()
	if files == nil {
		files = d.whole("node/"+node, node)
	}
	if fixture.HoldsData(folder) && (name != "" || !files.HasOwnFiles(folder)) {
		files.Keep(folder, name)
	}
	_ = files.As(wire.Writer{}).Mkdir(folder) // It may be a file.
	return onDisk(files, folder, readOnly)
}

func onDisk(files *disk.Disk, folder string, readOnly bool) *volume {
	return &volume{filesFor: func(writer wire.Writer) shell.FS { return shell.View(files.As(writer), folder, readOnly) }}
}

func (p *pod) setUpClaim(ctx context.Context, name string, readOnly bool) (*volume, error) {
	n, namespace := p.node, p.latest.Load().Namespace
	claim, err := n.Client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("error processing PVC %s/%s: %w", namespace, name, err)
	}
	if claim.Status.Phase != corev1.ClaimBound {
		return nil, fmt.Errorf("error processing PVC %s/%s: PVC is not bound", namespace, name)
	}
	persistent, err := n.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("get PersistentVolume %s: %w", claim.Spec.VolumeName, err)
	}
	if folder := fixture.NodePath(persistent); folder != "" {
		return n.Disks.onNode(n.Disks.home(n.name, folder, persistent), folder, persistent.Name, readOnly), nil
	}
	csi := persistent.Spec.CSI
	if csi == nil {
		return onDisk(n.Disks.whole(string(persistent.UID), persistent.Name), "/", readOnly), nil
	}
	unique := "kubernetes.io/csi/" + csi.Driver + "^" + csi.VolumeHandle
	v := onDisk(n.Disks.whole(unique, persistent.Name), "/", readOnly || csi.ReadOnly)
	driver, err := n.Client.StorageV1().CSIDrivers().Get(ctx, csi.Driver, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("get CSIDriver %s: %w", csi.Driver, err)
	}
	if err != nil || ptr.Deref(driver.Spec.AttachRequired, true) {
		v.attachment = corev1.UniqueVolumeName(unique)
		n.hold(v.attachment, +1)
	}
	return v, nil
}

// hold counts the pods that use a volume. The attach/detach controller leaves it attached while there are any.
func (n *Node) hold(name corev1.UniqueVolumeName, pods int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.inUse[name] += pods
	if n.inUse[name] == 0 {
		delete(n.inUse, name)
	}
	signal(n.due)
}

func (p *pod) checkAttached() error {
	var attached []corev1.AttachedVolume
	if node, err := p.node.nodes.Get(p.node.name); err == nil {
		attached = node.Status.VolumesAttached
	}
	var missing []string
	for name, v := range p.volumes {
		if v.attachment != "" && !slices.ContainsFunc(attached, func(a corev1.AttachedVolume) bool { return a.Name == v.attachment }) {
			missing = append(missing, name)
		}
	}
	switch {
	case len(missing) == 0:
		return nil
	case time.Since(p.began.Time) < AttachTimeout:
		return errAttaching
	}
	slices.Sort(missing)
	//nolint:staticcheck // It is an event's message.
	return fmt.Errorf("Unable to attach or mount volumes: unmounted volumes=%[1]v, unattached volumes=%[1]v, "+
		"failed to process volumes=[]: timed out waiting for the condition", missing)
}

func (p *pod) unmount() {
	for _, v := range p.volumes {
		if v.attachment != "" {
			p.node.hold(v.attachment, -1)
		}
		if v.remove != nil {
			v.remove()
		}
	}
}
