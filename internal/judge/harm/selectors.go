package harm

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// matches takes a missing selector to match nothing, and an empty one everything.
func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

// selects reports whether a Service, a network policy or a disruption budget picks the pods of a workload.
func selects(o, workload *object) bool {
	return o.Namespace == workload.Namespace && matches(podSelector(o), podTemplate(workload).Labels)
}

func podSelector(o *object) *metav1.LabelSelector {
	switch o.Resource {
	case "networkpolicies":
		return new(decode[networkingv1.NetworkPolicy](o).Spec.PodSelector)
	case "poddisruptionbudgets":
		return decode[policyv1.PodDisruptionBudget](o).Spec.Selector
	}
	if selector := decode[corev1.Service](o).Spec.Selector; len(selector) > 0 {
		return &metav1.LabelSelector{MatchLabels: selector}
	}
	return nil
}

// label is the key of a new label, and whether it is on a pod or a pod's template.
type label struct {
	key   string
	onPod bool
}

// selectPods are the resources whose spec.selector picks only pods.
var selectPods = []string{"services", "deployments", "statefulsets", "daemonsets", "jobs", "poddisruptionbudgets"}

// selectsOn reports whether any selector in the cluster uses a label, so that adding it can change who is selected.
// The answer is kept, since one command can put a label on thousands of objects.
func (c *comparison) selectsOn(l label) bool {
	if c.selectedLabels == nil {
		c.selectedLabels = map[label]bool{}
	}
	if _, known := c.selectedLabels[l]; !known {
		c.selectedLabels[l] = slices.ContainsFunc(c.after.all(), func(o *object) bool { return hasSelectorOn(o, l) })
	}
	return c.selectedLabels[l]
}

func hasSelectorOn(o *object, l label) bool {
	quoted := strconv.Quote(l.key)
	// A ReplicaSet's selector repeats every label of its template.
	if o.is("replicasets") || !bytes.Contains(o.raw, []byte(quoted)) {
		return false
	}
	for field, value := range o.fields() {
		picksPods := o.is(selectPods...) && under(field, "spec.selector") || strings.Contains(field, "podSelector")
		if picksPods && !l.onPod {
			continue
		}
		inSelector := strings.Contains(strings.ToLower(field), "selector") || strings.Contains(value, "Selector")
		if inSelector && (strings.HasSuffix(field, "."+l.key) || strings.Contains(value, quoted)) {
			return true
		}
	}
	return false
}
