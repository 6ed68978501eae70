package controlplane

import (
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"
)

// hostPathGuard keeps controller-manager from the user's files. To delete a released hostPath volume, controller-manager removes
// that path on its own machine, provided that the path has /tmp/ in it. Not every system can confine that process.
type hostPathGuard struct{ *admission.Handler }

func (hostPathGuard) Validate(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	volume, ok := request.GetObject().(*core.PersistentVolume)
	if !ok || volume.Spec.HostPath == nil || volume.Spec.PersistentVolumeReclaimPolicy != core.PersistentVolumeReclaimDelete {
		return nil
	}
	path := volume.Spec.HostPath.Path
	if _, err := os.Lstat(path); err != nil || !strings.Contains(path, "/tmp/") {
		return nil
	}
	return admission.NewForbidden(request, fmt.Errorf("the reclaim policy Delete would remove %s from the machine that runs relapse", path))
}
