package webhook

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// recent is how long a controller's complaint is taken to be still true.
const recent = 2 * time.Minute

func events(ctx context.Context, c client.Client, field, value string) (found []corev1.Event, err error) {
	err = access.Pages(ctx, c, &corev1.EventList{}, func(page *corev1.EventList) {
		for _, e := range page.Items {
			found = append(found, corev1.Event{InvolvedObject: e.InvolvedObject, Message: e.Message, LastTimestamp: e.LastTimestamp})
		}
	}, client.MatchingFields{field: value})
	return found, err
}

// refusals are the API server's own errors about webhooks, as the controllers that met them have recorded them.
func refusals(ctx context.Context, v *access.View, c client.Client) (messages []string, err error) {
	note := func(message string) {
		if strings.Contains(message, "failed calling webhook") {
			messages = append(messages, message)
		}
	}
	deployments, err := v.Deployments()
	for _, inNamespace := range deployments {
		for _, d := range inNamespace {
			for _, condition := range d.Status.Conditions {
				if condition.Type == appsv1.DeploymentReplicaFailure {
					note(condition.Message)
				}
			}
		}
	}
	failures, eventsErr := events(ctx, c, "reason", "FailedCreate")
	for _, e := range failures {
		if time.Since(e.LastTimestamp.Time) < recent {
			note(e.Message)
		}
	}
	return messages, cmp.Or(err, eventsErr)
}

// diagnoseRemote is for a backend that has no endpoints to count. It is never dialled: what
// this machine can reach says nothing of what the API server can.
func (b *backend) diagnoseRemote(how string) (*plan.Diagnosis, error) {
	messages, err := b.refusals()
	for _, message := range messages {
		for _, hook := range b.hooks {
			if strings.Contains(message, fmt.Sprintf("failed calling webhook %q", hook.Name)) {
				return b.escalate(message, "its backend is behind "+how+": repair it there"), nil
			}
		}
	}
	return nil, cmp.Or[error](err, plan.Unseen(b.owner.Name+" is behind "+how+", and no controller has complained of it"))
}
