package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const (
	// recentEvent is how long an event counts as evidence that calls fail.
	recentEvent = 5 * time.Minute
	// takesEffect is how long calls may still fail after a repair.
	takesEffect = 10 * time.Second
)

// lastingErrors are parts of the errors that, unlike a timeout, do not pass by themselves, and that a probe through the API server's
// proxy does not meet. Those about an answer are in
// https://github.com/kubernetes/apiserver/blob/master/pkg/admission/plugin/webhook/mutating/dispatcher.go.
var lastingErrors = []string{"x509: ", "tls: ", "received invalid webhook response", "received undecodable patch"}

func hasLastingError(message string) bool {
	return slices.ContainsFunc(lastingErrors, func(words string) bool { return strings.Contains(message, words) })
}

// callFailures are the events about failed calls to any webhook, the latest first.
var callFailures = access.Shared(func(_ context.Context, v *access.View) ([]access.Event, error) {
	warnings, err := access.Warnings(v)
	return rule.Where(warnings, func(w access.Event) bool { return strings.Contains(w.Message, "failed calling webhook") }), err
})

// lastError is what the latest event about a failed call to the backend says. It is empty if there is no such event.
func (b *backend) lastError() string {
	all, _ := callFailures(b.View) // withWorkloads has read the events.
	i := slices.IndexFunc(all, func(w access.Event) bool { return b.failedIn(w.Message) })
	if i < 0 {
		return ""
	}
	return all[i].Message
}

// lastingFailure is the latest recent event about the backend that has a lasting error.
// It is nil if the webhook may have been repaired since.
func (b *backend) lastingFailure(ctx context.Context) (*access.Event, error) {
	all, err := callFailures(b.View)
	if err != nil || b.converts() {
		return nil, err
	}
	i := slices.IndexFunc(all, func(w access.Event) bool {
		return b.failedIn(w.Message) && hasLastingError(w.Message) && b.Since(w.Last) < recentEvent
	})
	if i < 0 {
		return nil, nil
	}
	changed, err := b.lastChange(ctx)
	if err != nil || all[i].Last.Before(changed.Add(takesEffect)) {
		return nil, err
	}
	return &all[i], nil
}

// failedIn reports whether a message has the API server's error about a call to the backend.
func (b *backend) failedIn(message string) bool {
	return slices.ContainsFunc(b.names(), func(name string) bool { return callFailed(name, message) })
}

func callFailed(hook, message string) bool {
	return strings.Contains(message, fmt.Sprintf("failed calling webhook %q", hook))
}

// lastChange is when the configuration was last written, cert-manager last renewed the certificate, or a pod last became ready.
func (b *backend) lastChange(ctx context.Context) (time.Time, error) {
	owner, err := b.owner.Get(ctx, b.Kube)
	if err != nil {
		return time.Time{}, fmt.Errorf("reading %s: %w", b.owner.Object(), err)
	}
	changes := []time.Time{owner.GetCreationTimestamp().Time}
	for _, write := range owner.GetManagedFields() {
		if write.Time != nil {
			changes = append(changes, write.Time.Time)
		}
	}
	managed, _ := b.managedCertificate() // webhook-cert-not-renewed reports the error.
	if managed != nil {
		changes = append(changes, managed.Fields.Status.NotBefore.Time)
	}
	for _, w := range b.index.Behind(b.services[b.service]) {
		for _, pod := range w.Pods {
			if workload.Ready(pod) {
				changes = append(changes, workload.Condition(pod, corev1.PodReady).LastTransitionTime.Time)
			}
		}
	}
	return slices.MaxFunc(changes, time.Time.Compare), nil
}
