package vsphere

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

// The driver has this name on every Supervisor, and in a vanilla cluster.
var driver = action.Key{Namespace: "vmware-system-csi", Name: "vsphere-csi-controller"}

var (
	driverSubject = client.ObjectKey(driver).String()
	driverObject  = plan.Object{Kind: "Deployment", Namespace: driver.Namespace, Name: driver.Name}
	driverReads   = volume.Reads("deployments.apps", "pods", "pods/log")
)

// driverState is the CSI controller, and the attachments on which it leaves its errors.
type driverState struct {
	deployment  *appsv1.Deployment
	pods        []corev1.Pod
	attachments []volume.Attachment
}

// inspectDriver returns access.ErrNotConfigured for a cluster that has no such driver.
var inspectDriver = access.Shared(func(ctx context.Context, v *access.View) (*driverState, error) {
	deployments, err := access.Deployments(v)
	i := slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool { return action.KeyOf(d) == driver })
	if i < 0 {
		return nil, cmp.Or(err, access.ErrNotConfigured)
	}
	state := &driverState{deployment: deployments[i]}
	state.pods, err = access.PodsOf(ctx, v.Kube, state.deployment)
	if err != nil {
		return nil, fmt.Errorf("the CSI controller's pods: %w", err)
	}
	state.attachments, err = volume.Attachments(v)
	if err != nil {
		return nil, fmt.Errorf("the CSI controller's attachments: %w", err)
	}
	return state, nil
})

// chain is the driver and the attachments that have these words in their error.
func (d *driverState) chain(words string) []plan.Object {
	return append([]plan.Object{driverObject}, volume.Objects(volume.WithError(d.attachments, words))...)
}

var logTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)

// logged lists when a pod's running containers have lately logged these words, the earliest first.
// An attachment keeps its error until the next retry, which can be five minutes away, so only the log shows what fails now:
// https://github.com/kubernetes-sigs/vsphere-csi-driver/blob/master/pkg/syncer/cnsoperator/types/types.go
func logged(ctx context.Context, v *access.View, pod corev1.Pod, words string, within time.Duration) (times []time.Time, err error) {
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Running == nil {
			continue
		}
		log := v.Log(ctx, 5*time.Second, &pod, container.Name, "timestamps", "true", "tailLines", "2000")
		if log.Err != nil {
			return nil, fmt.Errorf("the log of pod %s: %w", pod.Name, log.Err)
		}
		for line := range strings.Lines(log.Body) {
			at, err := time.Parse(time.RFC3339Nano, logTime.FindString(line))
			if err == nil && strings.Contains(line, words) && v.Since(at) < within {
				times = append(times, at)
			}
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times, nil
}

// appliance names vCenter's host, or stands for it in a person's commands if the target has none.
func appliance(s *access.Systems) (name string, known bool) {
	hosts := s.HostsOf(format.RoleVCenter)
	if len(hosts) == 0 {
		return "root@VCENTER", false
	}
	return hosts[0].Name, true
}
