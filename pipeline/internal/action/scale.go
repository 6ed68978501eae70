package action

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// stoppedFrom is the annotation that has a Deployment's replicas while heal holds it at zero. It outlasts a lost journal.
const stoppedFrom = "relapse/stopped-from"

// Scale sets a Deployment's replicas, if it still has From. Scaling up from zero is not needed once anyone else has done it.
type Scale struct {
	Deployment Key   `json:"deployment"`
	From       int32 `json:"from"`
	To         int32 `json:"to"`
}

func replicas(d *appsv1.Deployment) int32 { return ptr.Deref(d.Spec.Replicas, 1) }

func (a Scale) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return nil, err
	}
	switch now := replicas(d); {
	case now == a.To, a.From == 0 && now > 0:
		return nil, nil
	case now != a.From:
		return nil, Changed(fmt.Sprintf("deployment %s now has %s", d.Name, text.Count(int(now), "replica")))
	}
	return saving(d, func() error { return a.set(ctx, s.Kube, d) }), nil
}

func (a Scale) set(ctx context.Context, c client.Client, d *appsv1.Deployment) error {
	// The note is only a second record, so a webhook or a role that refuses it must not stop the repair.
	if a.To == 0 {
		noted := d.DeepCopy()
		annotate(noted, stoppedFrom, strconv.Itoa(int(a.From)))
		_ = c.Patch(ctx, noted, client.MergeFrom(d))
	}
	// Scale's own type leaves a zero out of its JSON, so it cannot express this patch.
	wanted := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, a.To))
	if err := c.SubResource("scale").Patch(ctx, d.DeepCopy(), wanted, client.WithSubResourceBody(&autoscalingv1.Scale{})); err != nil {
		return err
	}
	if a.To > 0 && metav1.HasAnnotation(d.ObjectMeta, stoppedFrom) {
		cleared := d.DeepCopy()
		delete(cleared.Annotations, stoppedFrom)
		_ = c.Patch(ctx, cleared, client.MergeFrom(d))
	}
	return nil
}

// Met waits only for pods to go. Whether new ones work is for a later step to say.
func (a Scale) Met(ctx context.Context, s *access.Systems) error {
	if a.To > 0 {
		return nil
	}
	d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return err
	}
	pods, err := access.PodsOf(ctx, s.Kube, d)
	for _, pod := range pods {
		if !podutil.IsPodTerminal(&pod) {
			return fmt.Errorf("pod %s is still there", pod.Name)
		}
	}
	return err
}

func (a Scale) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("scale", "deployment", "-n", a.Deployment.Namespace, a.Deployment.Name, fmt.Sprint("--replicas=", a.To))}
}

// StoppedFrom is the replicas that a Deployment had before heal scaled it to zero. It is 0 if heal did not.
func StoppedFrom(d *appsv1.Deployment) int32 {
	before, err := strconv.ParseInt(d.Annotations[stoppedFrom], 10, 32)
	if err != nil || replicas(d) > 0 {
		return 0
	}
	return int32(max(before, 0))
}

var (
	// stoppedKey matches the labels and annotations of tools and people that stop workloads, such as OpenShift's
	// idling.alpha.openshift.io/idled-at and kube-downscaler's downscaler/original-replicas.
	stoppedKey = regexp.MustCompile(`(?i)idled|original-?replicas|previous-(scale|replicas)|paused|suspend|hibernat|maintenance`)
	// declaringManager matches the field managers that apply a site's manifests, or that scale to zero by design.
	declaringManager = regexp.MustCompile(`(?i)^(helm|argocd|kustomize-controller|kapp|fleet|terraform|hashicorp|pulumi|keda|kube-(green|downscaler))`)
)

// ScaledDownOnPurpose says why a Deployment at zero replicas is its owner's to scale up. It is empty if nothing shows that.
// The Deployment must have its managedFields, which a View's do not: use ScaleUp for those.
func ScaledDownOnPurpose(d *appsv1.Deployment) string {
	if d.Spec.Paused {
		return "it is paused"
	}
	if owner := metav1.GetControllerOf(d); owner != nil {
		return fmt.Sprintf("%s %s sets its replicas", owner.Kind, owner.Name)
	}
	for _, marks := range []map[string]string{d.Annotations, d.Labels} {
		for _, key := range slices.Sorted(maps.Keys(marks)) {
			if stoppedKey.MatchString(key) && marks[key] != "false" {
				return fmt.Sprintf("it is marked %s=%s", key, marks[key])
			}
		}
	}
	for _, entry := range d.ManagedFields {
		// A manager that has also set the selector wrote the whole manifest, with the zero in it.
		declares := declaringManager.MatchString(entry.Manager) || owns(entry, "selector")
		if declares && owns(entry, "replicas") {
			return entry.Manager + " set its replicas to zero"
		}
	}
	return ""
}

// ScaleUp plans to bring a Deployment back from zero, to the replicas that it is known to have had, or else to fallback.
// purpose is ScaledDownOnPurpose of the Deployment as it is now.
func ScaleUp(ctx context.Context, s *access.Systems, key Key, fallback int32) (up Scale, purpose string, err error) {
	up = Scale{Deployment: key, To: fallback}
	d, err := get[appsv1.Deployment](ctx, s, key)
	if err != nil {
		return up, "", err
	}
	var applied appsv1.Deployment
	_ = json.Unmarshal([]byte(d.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) // Only kubectl apply leaves it.
	if before := max(StoppedFrom(d), ptr.Deref(applied.Spec.Replicas, 0)); before > 0 {
		up.To = before
	}
	return up, ScaledDownOnPurpose(d), nil
}

// owns reports whether a manager has set a field of the spec, or a part of that field.
func owns(entry metav1.ManagedFieldsEntry, field string) bool {
	var owned fieldpath.Set
	if entry.FieldsV1 == nil || owned.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return false
	}
	path := fieldpath.MakePathOrDie("spec", field)
	return owned.Has(path) || !owned.WithPrefix(path[0]).WithPrefix(path[1]).Empty()
}
