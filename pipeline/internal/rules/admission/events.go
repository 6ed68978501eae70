package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const (
	// recentEvent is how long an event counts as evidence that calls fail.
	recentEvent = 5 * time.Minute
	// takesEffect is how long calls may still fail after a repair.
	takesEffect = 10 * time.Second
)

// handshakeFailures are the recent events about a webhook's certificate, the latest first. Unlike a timeout, such an error does not
// pass by itself, and a probe through the API server's proxy does not meet it.
var handshakeFailures = access.Shared(func(_ context.Context, v *access.View) (found []access.Warning, _ error) {
	warnings, err := access.Warnings(v)
	for _, ofObject := range warnings {
		for _, w := range ofObject {
			handshake := strings.Contains(w.Message, "x509: ") || strings.Contains(w.Message, "tls: ")
			if handshake && v.Since(w.Last) < recentEvent {
				found = append(found, w)
			}
		}
	}
	slices.SortFunc(found, func(a, b access.Warning) int { return b.Last.Compare(a.Last) })
	return found, err
})

// handshakeFailure is the latest such event about the backend. It is nil if the webhook may have been repaired since.
func (l *look) handshakeFailure(ctx context.Context, b *backend) (*access.Warning, error) {
	all, err := handshakeFailures(l.View)
	if err != nil || b.owner.Kind == definitionKind {
		return nil, err
	}
	i := slices.IndexFunc(all, func(w access.Warning) bool { return b.failedIn(w.Message) })
	if i < 0 {
		return nil, nil
	}
	changed, err := l.lastChange(ctx, b)
	if err != nil || all[i].Last.Before(changed.Add(takesEffect)) {
		return nil, err
	}
	return &all[i], nil
}

// failedIn reports whether a message has the API server's error about a call to the backend.
func (b *backend) failedIn(message string) bool {
	return slices.ContainsFunc(b.names, func(name string) bool {
		return strings.Contains(message, fmt.Sprintf("failed calling webhook %q", name))
	})
}

// lastChange is when the configuration was last written, or a pod of the backend last became ready.
func (l *look) lastChange(ctx context.Context, b *backend) (time.Time, error) {
	c, err := l.Cluster()
	if err != nil {
		return time.Time{}, err
	}
	// The look's list of configurations lacks their managed fields.
	owner, err := access.Ref{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: b.owner.Kind, Name: b.owner.Name}.Get(ctx, c)
	if err != nil {
		return time.Time{}, fmt.Errorf("reading %s: %w", b.owner, err)
	}
	changes := []time.Time{owner.GetCreationTimestamp().Time}
	for _, write := range owner.GetManagedFields() {
		if write.Time != nil {
			changes = append(changes, write.Time.Time)
		}
	}
	if service := l.services[b.service()]; service != nil {
		for _, w := range l.index.Behind(service) {
			for _, pod := range w.Pods {
				if workload.Ready(pod) {
					changes = append(changes, workload.Condition(pod, corev1.PodReady).LastTransitionTime.Time)
				}
			}
		}
	}
	return slices.MaxFunc(changes, time.Time.Compare), nil
}
