package node

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

const (
	heartbeat            = 10 * time.Second
	shortHeartbeatPeriod = time.Second
)

// ShortenHeartbeat makes the kubelet renew its lease every second, for a controller that waits only a few.
func (n *Node) ShortenHeartbeat() {
	n.shortHeartbeat.Store(true)
	signal(n.due)
}

func (n *Node) sendHeartbeats() {
	reported := time.Now()
	for failed := false; ; {
		period := heartbeat
		if n.shortHeartbeat.Load() || failed {
			period = shortHeartbeatPeriod
		}
		select {
		case <-n.ctx.Done():
			return
		case <-n.due:
		case <-time.After(period):
		}
		if !n.Connected() {
			if n.kubeletRunning() {
				n.log.Error("Failed to update lease", "error", "dial tcp "+network.APIServerEndpoint.String()+": i/o timeout")
			}
			continue
		}
		var statusErr error
		// A capture has many nodes, and their leases show that they are alive.
		if time.Since(reported) >= heartbeat && n.Captured == nil || n.outOfDate() {
			reported = time.Now()
			statusErr = n.report()
		}
		failed = statusErr != nil
		if err := errors.Join(statusErr, n.renewLease()); err != nil {
			n.log.Error("heartbeat", "error", err)
		}
	}
}

func (n *Node) renewLease() error {
	leases := n.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: n.name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &n.name,
			RenewTime:            new(metav1.NowMicro()),
			LeaseDurationSeconds: new(int32(40)),
		},
	}
	old, err := leases.Get(n.ctx, n.name, metav1.GetOptions{})
	if err != nil {
		_, err = leases.Create(n.ctx, lease, metav1.CreateOptions{})
		return err
	}
	lease.ResourceVersion = old.ResourceVersion
	_, err = leases.Update(n.ctx, lease, metav1.UpdateOptions{})
	return err
}

// outOfDate reports whether the node's object says something that the kubelet knows better.
func (n *Node) outOfDate() bool {
	node, err := n.nodes.Get(n.name)
	if err != nil {
		return false
	}
	memory, disk := n.pressure()
	known := map[corev1.NodeConditionType]bool{corev1.NodeReady: true, corev1.NodeMemoryPressure: memory, corev1.NodeDiskPressure: disk}
	wrong := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		holds, isKnown := known[c.Type]
		return isKnown && holds != (c.Status == corev1.ConditionTrue)
	})
	return wrong || !slices.Equal(node.Status.VolumesInUse, n.volumesInUse())
}

func (n *Node) volumesInUse() []corev1.UniqueVolumeName {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(maps.Keys(n.inUse))
}

// report posts the node's status. Like a real kubelet, it registers the node only once after each start.
func (n *Node) report() error {
	nodes := n.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(n.ctx, n.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && n.registered.Load() {
			n.log.Error("Error updating node status, will retry", "err", fmt.Sprintf("error getting node %q: %v", n.name, err))
			return nil
		}
		if apierrors.IsNotFound(err) {
			_, err = nodes.Create(n.ctx, n.object(), metav1.CreateOptions{})
			n.registered.Store(err == nil)
			return err
		}
		if err != nil {
			return err
		}
		n.registered.Store(true)
		n.describe(&node.Status)
		_, err = nodes.UpdateStatus(n.ctx, node, metav1.UpdateOptions{})
		return err
	})
}

func (n *Node) object() *corev1.Node {
	role := "node-role.kubernetes.io/worker"
	if n.index == 0 || slices.Contains(n.ControlPlanes, n.name) {
		role = "node-role.kubernetes.io/control-plane"
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: n.name,
		Labels: map[string]string{
			corev1.LabelHostname: n.name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH, role: "",
		},
		Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
	}}
	node.Spec.PodCIDR = n.podAddress(0).String() + "/24"
	n.describe(&node.Status)
	return node
}

// describe changes only what a kubelet owns. Others add conditions, extended resources and the attached volumes.
func (n *Node) describe(status *corev1.NodeStatus) {
	if status.Capacity == nil {
		status.Capacity = corev1.ResourceList{}
	}
	maps.Copy(status.Capacity, n.capacity())
	status.Allocatable = status.Capacity.DeepCopy()
	status.VolumesInUse = n.volumesInUse()
	status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: IP(n.index).String()},
		{Type: corev1.NodeHostName, Address: n.name},
	}
	status.DaemonEndpoints.KubeletEndpoint.Port = kubeletPort
	const unknown = "simulated"
	status.NodeInfo = corev1.NodeSystemInfo{
		KubeletVersion: n.Version, OperatingSystem: "linux", Architecture: runtime.GOARCH,
		OSImage: unknown, ContainerRuntimeVersion: unknown, KernelVersion: unknown, BootID: unknown, MachineID: unknown,
		SystemUUID: status.NodeInfo.SystemUUID,
	}
	// A node that is a VM has been given that VM's.
	if status.NodeInfo.SystemUUID == "" {
		status.NodeInfo.SystemUUID = site.UUID(0, n.name)
	}
	set := func(kind corev1.NodeConditionType, value corev1.ConditionStatus, reason, message string) {
		condition := corev1.NodeCondition{
			Type: kind, Status: value, Reason: reason, Message: message, LastHeartbeatTime: now(), LastTransitionTime: now(),
		}
		i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })
		if i < 0 {
			status.Conditions = append(status.Conditions, condition)
			return
		}
		if status.Conditions[i].Status == value {
			condition.LastTransitionTime = status.Conditions[i].LastTransitionTime
		} else if change, isPressure := strings.CutPrefix(reason, "KubeletHas"); isPressure {
			n.events.Eventf(n.reference(), corev1.EventTypeNormal, "NodeHas"+change, "Node %s status is now: NodeHas%s", n.name, change)
		}
		status.Conditions[i] = condition
	}
	memory, disk := n.pressure()
	if memory {
		set(corev1.NodeMemoryPressure, corev1.ConditionTrue, "KubeletHasInsufficientMemory", "kubelet has insufficient memory available")
	} else {
		set(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory", "kubelet has sufficient memory available")
	}
	if disk {
		set(corev1.NodeDiskPressure, corev1.ConditionTrue, "KubeletHasDiskPressure", "kubelet has disk pressure")
	} else {
		set(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure", "kubelet has no disk pressure")
	}
	set(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID", "kubelet has sufficient PID available")
	if n.kubeletRunning() {
		set(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status")
	} else {
		set(corev1.NodeReady, corev1.ConditionFalse, "KubeletNotReady", "node is shutting down")
	}
}
