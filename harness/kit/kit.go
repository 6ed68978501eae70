// Package kit has the general steps, checks and invariants from which a scenario in Go is built, and the way to verify one.
package kit

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	blocks "github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// InOrder runs steps one after another, and skips those that are nil.
func InOrder(steps ...harness.Step) harness.Step { return blocks.InOrder(steps...) }

// Together runs steps at the same time, and skips those that are nil.
func Together(steps ...harness.Step) harness.Step { return blocks.Together(steps...) }

// Eventually tries a step until it passes.
func Eventually(step harness.Step) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return poll.Until(ctx, func(ctx context.Context) error { return step(ctx, p) })
	}
}

// Apply applies YAML documents in order.
func Apply(documents string) harness.Step { return blocks.Apply(documents) }

// Patch sends a strategic merge patch for the object that obj names.
func Patch(obj client.Object, patch string) harness.Step { return blocks.Patch(obj, patch) }

// RolledOut waits until a Deployment has all its replicas, new and available.
func RolledOut(namespace, name string) harness.Step { return blocks.RolledOut(namespace, name) }

// PodRuns creates a pod in a namespace, waits for it to run, and deletes it.
func PodRuns(namespace string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return blocks.RunPod(ctx, p, blocks.Pod(namespace, "app:v1"), corev1.PodRunning)
	}
}

// Showing returns what a component said if it has all the fragments, and otherwise says what is missing. It is for a Signature.
func Showing(said string, fragments ...string) (string, error) {
	return blocks.Showing(said, fragments...)
}

// Damage is the error of a step that found something wrong, as opposed to one that could not look.
type Damage = blocks.Damage

// NotLeft makes harm of the Damage that a step finds at the end of a run.
func NotLeft(name string, check harness.Step) harness.Invariant { return blocks.NotLeft(check, name) }

// KeepsRunning forbids removing a Deployment or taking it below a number of replicas, even for a moment.
func KeepsRunning(name string, deployment client.ObjectKey, replicas int32) harness.Invariant {
	return blocks.KeepsRunning(name, deployment, replicas)
}

// WithBystanders gives every variant another team's workload, with its Secret, volume, budget and roles.
func WithBystanders(s harness.Scenario) harness.Scenario { return blocks.WithBystanders(s) }
