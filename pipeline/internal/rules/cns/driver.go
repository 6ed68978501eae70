// Package cns finds the faults of the vSphere CSI driver: its login to vCenter, and lost node VMs that make it flood vCenter.
package cns

import (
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
)

// The driver has this name on every Supervisor, and in a vanilla cluster.
var driver = action.Key{Namespace: "vmware-system-csi", Name: "vsphere-csi-controller"}

var (
	driverSubject = client.ObjectKey(driver).String()
	driverObject  = plan.Object{Kind: "Deployment", Namespace: driver.Namespace, Name: driver.Name}
	driverReads   = []string{
		"deployments.apps", "pods", "pods/log", "volumeattachments.storage.k8s.io",
		"cnsnodevmattachments.cns.vmware.com", "cnsnodevmbatchattachments.cns.vmware.com",
	}
)

// driverState is the CSI controller, and the errors that it has left on attachments.
type driverState struct {
	deployment *appsv1.Deployment
	pods       []corev1.Pod
	failures   action.VolumeErrors
}

// inspectDriver returns access.ErrNotConfigured for a cluster that has no such driver.
var inspectDriver = access.Shared(func(ctx context.Context, v *access.View) (*driverState, error) {
	deployments, err := v.Deployments()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(deployments[driver.Namespace], func(d *appsv1.Deployment) bool { return d.Name == driver.Name })
	if i < 0 {
		return nil, access.ErrNotConfigured
	}
	c, err := access.Snapshot(v)
	if err != nil {
		return nil, err
	}
	state := &driverState{deployment: deployments[driver.Namespace][i]}
	state.pods, err = access.PodsOf(ctx, c, state.deployment)
	if err != nil {
		return nil, fmt.Errorf("the CSI controller's pods: %w", err)
	}
	state.failures, err = action.ListVolumeErrors(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("the CSI controller's attachments: %w", err)
	}
	return state, nil
})

// chain is the driver and the attachments that have these words in their error.
func (d *driverState) chain(words string) []plan.Object {
	chain := []plan.Object{driverObject}
	for _, failure := range d.failures.Having(words) {
		chain = append(chain, plan.Object{Kind: failure.Kind, Namespace: failure.Namespace, Name: failure.Name})
	}
	return chain
}

var logTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)

// logged lists when the driver's running containers logged these words, the earliest first.
// An attachment keeps its error until the next retry, which can be five minutes away, so only the log shows what fails now:
// https://github.com/kubernetes-sigs/vsphere-csi-driver/blob/master/pkg/syncer/cnsoperator/types/types.go
func (d *driverState) logged(ctx context.Context, v *access.View, words string) (times []time.Time, err error) {
	for _, pod := range d.pods {
		for _, container := range pod.Status.ContainerStatuses {
			if container.State.Running == nil {
				continue
			}
			path := "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name + "/log"
			log := v.Fetch(ctx, 5*time.Second, path, "container", container.Name, "timestamps", "true", "tailLines", "2000")
			if log.Err != nil {
				return nil, fmt.Errorf("the log of pod %s: %w", pod.Name, log.Err)
			}
			for line := range strings.Lines(log.Body) {
				at, err := time.Parse(time.RFC3339Nano, logTime.FindString(line))
				if err == nil && strings.Contains(line, words) {
					times = append(times, at)
				}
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
