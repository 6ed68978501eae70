package webhook

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// complaint is one line of an OpenShift operator's Degraded message, about one webhook.
type complaint struct {
	operator, hook, problem string
	at                      time.Time
}

var openShiftReads = reads("events", "clusteroperators.config.openshift.io", "configmaps", "pods")

// statusChange matches the event that library-go records on an operator's Deployment, and captures the new Degraded message.
// For its first two minutes a fault changes only the message, and not the condition's status:
// https://github.com/openshift/library-go/blob/master/pkg/operator/status/status_controller.go
// https://github.com/openshift/library-go/blob/master/pkg/config/clusteroperator/v1helpers/status.go
var statusChange = regexp.MustCompile(`(?s)^Status for clusteroperator/(\S+) changed: .*?` +
	`Degraded (?:message changed from ` + quoted + ` to |changed from \w+ to \w+ \(|set to \w+ \()(` + quoted + `)`)

const quoted = `"(?:[^"\\]|\\.)*"`

// webhookLine matches a line about a webhook:
// https://github.com/openshift/cluster-kube-apiserver-operator/tree/master/pkg/operator/webhooksupportabilitycontroller
var webhookLine = regexp.MustCompile(`(?m)^(?:\w+Degraded: )?(\S+): (.+)$`)

func parseComplaints(operator, message string, at time.Time) (found []complaint) {
	for _, line := range webhookLine.FindAllStringSubmatch(message, -1) {
		found = append(found, complaint{operator, line[1], line[2], at})
	}
	return found
}

// allComplaints has the operators' events, which outlast a blip, and their present conditions, which outlast the events.
// The latest comes last.
var allComplaints = access.FromCluster(func(ctx context.Context, v *access.View) (found []complaint, _ error) {
	operators, err := action.ClusterOperators(v)
	if len(operators) == 0 {
		return nil, err
	}
	err = access.Each(ctx, v.Kube, &corev1.EventList{}, func(event *corev1.Event) {
		if change := statusChange.FindStringSubmatch(event.Message); change != nil {
			message, _ := strconv.Unquote(change[2]) // A message that cannot be read has no complaint.
			found = append(found, parseComplaints(change[1], message, event.LastTimestamp.Time)...)
		}
	}, client.MatchingFields{"reason": "OperatorStatusChanged"})
	slices.SortStableFunc(found, func(a, b complaint) int { return a.at.Compare(b.at) })
	for _, operator := range operators {
		found = append(found, parseComplaints(operator.Name, operator.Fields.Degraded().Message, v.Now())...)
	}
	return found, err
})

// complaint is the latest one about the backend's webhooks whose problem fits, or nil.
func (b *backend) complaint(fits func(problem string) bool) (*complaint, error) {
	if b.service.Name == "" {
		return nil, nil
	}
	all, err := allComplaints(b.View)
	for _, c := range slices.Backward(all) {
		if slices.Contains(b.names(), c.hook) && fits(c.problem) {
			return &c, nil
		}
	}
	return nil, err
}

func (c *complaint) String() string {
	return fmt.Sprintf("ClusterOperator %s reported webhook %s at %s (%s)", c.operator, c.hook, c.at.UTC().Format(time.RFC3339), c.problem)
}

func (c *complaint) object() plan.Object {
	return plan.Object{Kind: "ClusterOperator", Name: c.operator}
}

// inRelease is for a flaw in manifests that heal cannot edit.
func (b *backend) inRelease(c *complaint, evidence, change string) *plan.Diagnosis {
	advice := "its manifests are not in a ConfigMap that can be edited, and its installer would undo a change to the live objects. " +
		"Have whoever ships it " + change + ". For a part of OpenShift the manifests are in the release image, so that takes an upgrade"
	events := b.Kubectl("get", "events", "-A", "--field-selector", "reason=OperatorStatusChanged")
	return new(plan.Escalate(b.owner.Name, evidence, advice, events, b.describe()).Through(c.object()))
}
