package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "duplicate-cluster-id",
		System:   rule.CSI,
		Subject:  "the driver's Deployment, as NAMESPACE/NAME",
		Evidence: "Attachments fail, or failed in the last half hour, because CNS does not know their volumes",
		Remedy:   "Escalate: compare the `cluster-id` of every cluster on that vCenter",
		Reads:    volume.Reads("deployments.apps", "events"),
		Detect:   detectDuplicateID,
	})
}

// unregistered has the errors from https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/163, /2478 and /2954,
// and from https://github.com/kubernetes-csi/external-attacher/issues/460.
var unregistered = regexp.MustCompile(`not found in QueryVolume|not (registered as )?a CNS volume|CnsNotRegisteredFault`)

// recently is how old an event may be. Each sync registers the volumes again, so the attachments may be well at this moment.
const recently = 30 * time.Minute

func detectDuplicateID(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	deployments, err := access.Deployments(v)
	i := slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool { return d.Name == driver.Name })
	if i < 0 {
		return nil, cmp.Or(err, access.ErrNotConfigured)
	}
	all, err := volume.Attachments(v)
	failing := rule.Where(all, func(a volume.Attachment) bool { return a.Failing() && unregistered.MatchString(a.Error) })
	var evidence string
	if len(failing) > 0 {
		evidence = fmt.Sprintf("CNS no longer knows volume %s: %s", volumesOf(failing), failing[0].Error)
	} else {
		var eventsErr error
		evidence, eventsErr = latelyUnregistered(v)
		err = errors.Join(err, eventsErr)
	}
	if evidence == "" {
		return nil, err
	}
	evidence = strings.TrimSuffix(evidence, ".") + ". The usual reason is a second cluster with the same cluster-id"
	advice := "compare the cluster-id of every cluster on this vCenter, and make them unique. The driver then registers the volumes " +
		"again, so delete none of them"
	d := plan.Escalate(deployments[i].Namespace+"/"+driver.Name, evidence, advice,
		v.Kubectl("get", "events", "-A", "--field-selector", "type=Warning"), "govc volume.ls -l")
	return []plan.Diagnosis{d.Affecting("the volumes of both clusters").Through(volume.Objects(failing)...)}, err
}

// latelyUnregistered describes the newest event that has such an error, or is empty.
func latelyUnregistered(v *access.View) (string, error) {
	warnings, err := access.Warnings(v)
	i := slices.IndexFunc(warnings, func(w access.Event) bool { return unregistered.MatchString(w.Message) })
	if i < 0 || v.Since(warnings[i].Last) > recently {
		return "", err
	}
	return fmt.Sprintf("%s ago CNS did not know a volume: %s", rule.Age(v.Since(warnings[i].Last)), warnings[i].Message), err
}
