package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// capiMeta is the metadata of an object of Cluster API.
type capiMeta struct {
	Labels, Annotations map[string]string
	CreationTimestamp   metav1.Time
	DeletionTimestamp   *metav1.Time
}

func (m capiMeta) has(annotation string) bool {
	_, found := m.Annotations[CAPI+"/"+annotation]
	return found
}

// MachineFields are those that are the same in v1beta1 and v1beta2, of a Machine and its Cluster.
type MachineFields struct {
	Metadata capiMeta
	Spec     struct {
		ClusterName, ProviderID string
		Paused                  bool
	}
	Status struct {
		Phase, FailureMessage string
		Conditions            []metav1.Condition
	}
}

// node is the condition that says most about the heartbeat of a Machine's node. It is empty if there is none.
func (f MachineFields) node() metav1.Condition {
	for _, kind := range []string{"NodeReady", "NodeHealthy", "Ready"} {
		if condition := meta.FindStatusCondition(f.Status.Conditions, kind); condition != nil {
			return *condition
		}
	}
	return metav1.Condition{}
}

// Machine is one of Cluster API's.
type Machine = access.Custom[MachineFields]

// healthCheck is a MachineHealthCheck, with the fields of both v1beta1 and v1beta2.
type healthCheck struct {
	Metadata capiMeta
	Spec     struct {
		ClusterName string
		Selector    metav1.LabelSelector

		UnhealthyConditions []nodeTimeout
		MaxUnhealthy        *intstr.IntOrString

		Checks      struct{ UnhealthyNodeConditions []nodeTimeout }
		Remediation struct {
			TriggerIf struct{ UnhealthyLessThanOrEqualTo *intstr.IntOrString }
		}
	}
	Status struct{ Conditions []metav1.Condition }
}

type nodeTimeout struct {
	Type, Status   string
	Timeout        metav1.Duration
	TimeoutSeconds int
}

func covers(check access.Custom[healthCheck], m Machine) bool {
	selector, err := metav1.LabelSelectorAsSelector(&check.Fields.Spec.Selector)
	return err == nil && check.Namespace == m.Namespace && check.Fields.Spec.ClusterName == m.Fields.Spec.ClusterName &&
		selector.Matches(labels.Set(m.Fields.Metadata.Labels))
}

// Machines is what Cluster API knows of some nodes.
type Machines struct {
	Machines []Machine
	clusters []access.Custom[MachineFields]
	checks   []access.Custom[healthCheck]
}

// ListMachines reads the Machines, with their Clusters and their health checks.
func ListMachines(ctx context.Context, c client.Client, options ...client.ListOption) (Machines, error) {
	machines, machinesErr := access.ListCustom[MachineFields](ctx, c, CAPI, "Machine", options...)
	clusters, clustersErr := access.ListCustom[MachineFields](ctx, c, CAPI, "Cluster", options...)
	checks, checksErr := access.ListCustom[healthCheck](ctx, c, CAPI, "MachineHealthCheck", options...)
	if err := cmp.Or(machinesErr, clustersErr, checksErr); err != nil {
		return Machines{}, fmt.Errorf("listing the objects of Cluster API: %w", err)
	}
	return Machines{machines, clusters, checks}, nil
}

// Watched reports whether a health check would act on the Machine's annotation.
func (all Machines) Watched(m Machine) bool {
	return slices.ContainsFunc(all.checks, func(check access.Custom[healthCheck]) bool {
		return covers(check, m) && !check.Fields.Metadata.has("paused")
	})
}

// Obstacle says why heal must not replace a Machine whose VM is lost, and what to do. It is empty if heal may.
func (all Machines) Obstacle(m Machine) string {
	paused := slices.ContainsFunc(all.clusters, func(c access.Custom[MachineFields]) bool {
		own := c.Namespace == m.Namespace && c.Name == m.Fields.Spec.ClusterName
		return own && (c.Fields.Spec.Paused || c.Fields.Metadata.has("paused"))
	})
	_, controlPlane := m.Fields.Metadata.Labels[CAPI+"/control-plane"]
	switch node := m.Fields.node(); {
	case paused || m.Fields.Metadata.has("paused"):
		return "the cluster is paused: ask its owner to unpause it, then heal again"
	case m.Fields.Metadata.has("skip-remediation"):
		return "its owner has marked it skip-remediation: ask them"
	case controlPlane:
		return "it is a control-plane node: check that cluster's etcd quorum before replacing it"
	case node.Status == metav1.ConditionTrue:
		return "its node still reports as healthy: restore its storage, or heal again once the node is down"
	case node.LastTransitionTime.IsZero():
		return "its Machine does not say since when the node has been down: look at the node in its own cluster"
	}
	for _, check := range all.checks {
		if covers(check, m) && all.overLimit(check) {
			return "more nodes are down than MachineHealthCheck " + check.Name + " lets be replaced: look for a cause that they share"
		}
	}
	return ""
}

// overLimit counts for itself too, since the health check counts a node only after its timeout.
func (all Machines) overLimit(check access.Custom[healthCheck]) bool {
	if meta.IsStatusConditionFalse(check.Fields.Status.Conditions, "RemediationAllowed") {
		return true
	}
	limit := cmp.Or(check.Fields.Spec.MaxUnhealthy, check.Fields.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo)
	if limit == nil {
		return false
	}
	var covered, down int
	for _, m := range all.Machines {
		if !covers(check, m) {
			continue
		}
		covered++
		if m.Fields.Status.Phase == "Running" && m.Fields.node().Status != metav1.ConditionTrue {
			down++
		}
	}
	most, err := intstr.GetScaledValueFromIntOrPercent(limit, covered, false)
	return err != nil || down > most
}

// usualTimeout is about how long vSphere HA gives a lost datastore to come back, and what most health checks give a node.
const usualTimeout = 5 * time.Minute

// timeout is how long the Machine's owner lets its node go without a heartbeat.
func (all Machines) timeout(m Machine) time.Duration {
	var stated []time.Duration
	for _, check := range all.checks {
		for _, rule := range slices.Concat(check.Fields.Spec.UnhealthyConditions, check.Fields.Spec.Checks.UnhealthyNodeConditions) {
			if covers(check, m) && rule.Type == "Ready" && rule.Status == string(metav1.ConditionUnknown) {
				stated = append(stated, rule.Timeout.Duration+time.Duration(rule.TimeoutSeconds)*time.Second)
			}
		}
	}
	if len(stated) == 0 {
		return usualTimeout
	}
	return slices.Min(stated)
}
