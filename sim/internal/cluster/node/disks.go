package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// AttachTimeout is how long a pod waits for its volumes before the kubelet says so. A real one waits two minutes.
const AttachTimeout = 5 * time.Second

// errAttaching is a wait that is not yet worth an event.
var errAttaching = errors.New("a volume is not attached yet")

// Disks holds the content of the volumes that outlive a pod. The zero value is ready to use.
type Disks struct{ byName sync.Map }

func (d *Disks) get(name string) *shell.Memory {
	disk, _ := d.byName.LoadOrStore(name, shell.NewMemory())
	return disk.(*shell.Memory)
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
	csi := persistent.Spec.CSI
	if csi == nil {
		return &volume{files: shell.View(n.Disks.get("volume/"+string(persistent.UID)), "", readOnly)}, nil
	}
	unique := "kubernetes.io/csi/" + csi.Driver + "^" + csi.VolumeHandle
	v := &volume{files: shell.View(n.Disks.get(unique), "", readOnly || csi.ReadOnly)}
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
	}
}
