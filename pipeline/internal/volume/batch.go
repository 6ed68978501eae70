package volume

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// batchFields are those of a CnsNodeVMBatchAttachment, which has all the volumes of one VM. The kind is defined under
// pkg/apis/cnsoperator in https://github.com/kubernetes-sigs/vsphere-csi-driver.
type batchFields struct {
	Metadata struct {
		Generation        int64
		CreationTimestamp metav1.Time
		DeletionTimestamp *metav1.Time
	}
	Spec   struct{ Volumes []batchVolume }
	Status struct {
		batchState
		Volumes []batchVolume
	}
}

type batchVolume struct {
	PersistentVolumeClaim struct {
		batchState
		ClaimName string
		Attached  bool
	}
}

// batchState has conditions. Earlier versions of the driver have Error, and a volume's Attached, in their place.
type batchState struct {
	Conditions []metav1.Condition
	Error      string
}

// failure has no message if nothing has failed, and no time in the earlier versions.
func (s batchState) failure() metav1.Condition {
	for _, c := range s.Conditions {
		if c.Status == metav1.ConditionFalse {
			return c
		}
	}
	return metav1.Condition{Message: s.Error}
}

func findClaim(volumes []batchVolume, claim string) (batchVolume, bool) {
	i := slices.IndexFunc(volumes, func(v batchVolume) bool { return v.PersistentVolumeClaim.ClaimName == claim })
	if i < 0 {
		return batchVolume{}, false
	}
	return volumes[i], true
}

// ofBatch has an attachment for each volume that is wanted, and for each that is still to be detached. They have no UUID, because
// a batch names its VM by the instance UUID.
func ofBatch(batch access.Custom[batchFields], now time.Time) (all []Attachment) {
	metadata, spec, status := batch.Fields.Metadata, batch.Fields.Spec, batch.Fields.Status
	seen := map[string]bool{}
	for _, listed := range slices.Concat(spec.Volumes, status.Volumes) {
		claim := listed.PersistentVolumeClaim.ClaimName
		if seen[claim] {
			continue
		}
		seen[claim] = true
		_, wanted := findClaim(spec.Volumes, claim)
		reported, _ := findClaim(status.Volumes, claim)
		state := reported.PersistentVolumeClaim
		failure := state.failure()
		if failure.Message == "" {
			failure = status.failure()
		}
		a := Attachment{
			Object:    batch.Object(),
			Volume:    access.Object{Kind: "PersistentVolumeClaim", Namespace: batch.Namespace, Name: claim},
			Attached:  state.Attached || meta.IsStatusConditionTrue(state.Conditions, "VolumeAttached"),
			Detaching: !wanted || metadata.DeletionTimestamp != nil,
			// Nothing records when a volume was added to a batch, or taken out.
			Since: cmp.Or(failure.LastTransitionTime.Time, now),
			Error: failure.Message,
		}
		switch {
		case metadata.DeletionTimestamp != nil:
			a.Since = metadata.DeletionTimestamp.Time
		case len(status.Volumes)+len(status.Conditions) == 0 && status.Error == "" && metadata.Generation <= 1:
			a.Since = metadata.CreationTimestamp.Time
		}
		all = append(all, a)
	}
	return all
}
