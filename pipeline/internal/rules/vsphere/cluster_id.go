package vsphere

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

const duplicateID = "duplicate-cluster-id"

func init() {
	rule.Register(rule.Rule{
		Cause:    duplicateID,
		System:   rule.CSI,
		Subject:  "the driver's Deployment, as NAMESPACE/NAME",
		Evidence: "Attachments fail because CNS no longer knows their volumes, as when another cluster's sync has unregistered them",
		Remedy:   "Escalate: compare the `cluster-id` of every cluster on that vCenter",
		Reads:    volume.Reads("deployments.apps"),
		Detect:   detectDuplicateID,
	})
}

// unregistered has the driver's errors from https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/422 and /2478.
var unregistered = regexp.MustCompile(`not found in QueryVolume|not (registered as )?a CNS volume`)

func detectDuplicateID(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	deployments, err := v.Deployments()
	var driver *appsv1.Deployment
	for _, inNamespace := range deployments {
		if i := slices.IndexFunc(inNamespace, func(d *appsv1.Deployment) bool { return d.Name == "vsphere-csi-controller" }); i >= 0 {
			driver = inNamespace[i]
		}
	}
	if driver == nil {
		return nil, cmp.Or(err, access.ErrNotConfigured)
	}
	all, err := volume.Attachments(v)
	failing := rule.Where(all, func(a volume.Attachment) bool { return a.Failing() && unregistered.MatchString(a.Error) })
	if len(failing) == 0 {
		return nil, err
	}
	evidence := fmt.Sprintf("CNS no longer knows volume %s: %s. The usual reason is a second cluster with the same cluster-id",
		volumesOf(failing), failing[0].Error)
	advice := "compare the cluster-id of every cluster on this vCenter, and make them unique. The driver then registers the volumes " +
		"again, so delete none of them"
	d := plan.Escalate(duplicateID, driver.Namespace+"/"+driver.Name, evidence, advice, failing[0].Describe(v), "govc volume.ls -l")
	return []plan.Diagnosis{d.Affecting("the volumes of both clusters").Through(volume.Objects(failing)...)}, err
}
