package rule

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// Optional is for evidence that a cluster may withhold. A refusal is listed as not checked, and is no failure.
func Optional(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		return plan.Unseen(fmt.Sprintf("%s: %v", what, err))
	}
	return err
}

// Gather asks about some items side by side, since an answer may wait for a probe or a second look. The answers keep their order.
func Gather[T, A any](items []T, ask func(T) ([]A, error)) ([]A, error) {
	const atOnce = 32
	answers, errs := make([][]A, len(items)), make([]error, len(items))
	var all errgroup.Group
	all.SetLimit(atOnce)
	for i, item := range items {
		all.Go(func() error {
			defer Recover(&errs[i])
			answers[i], errs[i] = ask(item)
			return nil
		})
	}
	_ = all.Wait() // The errors are in errs.
	return slices.Concat(answers...), errors.Join(errs...)
}

// Each is Gather for a diagnosis, which is nil for an item that is fine.
func Each[T any](items []T, diagnose func(T) (*plan.Diagnosis, error)) ([]plan.Diagnosis, error) {
	return Gather(items, func(item T) ([]plan.Diagnosis, error) {
		d, err := diagnose(item)
		if d == nil {
			return nil, err
		}
		return []plan.Diagnosis{*d}, err
	})
}

// Flatten lists the errors that a rule has joined.
func Flatten(err error) (all []error) {
	joined, several := err.(interface{ Unwrap() []error })
	if several {
		for _, err := range joined.Unwrap() {
			all = append(all, Flatten(err)...)
		}
	} else if err != nil {
		all = append(all, err)
	}
	return all
}

// Recover turns a panic into an error when it is deferred. An answer that lacks a required field then costs one system,
// and not the whole look.
func Recover(err *error) {
	if problem := recover(); problem != nil {
		*err = fmt.Errorf("an answer could not be understood: %v", problem)
	}
}

// Where lists the items for which keep is true.
func Where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Oldest is the first of the objects that were created earliest. There must be one.
func Oldest[T metav1.Object](objects []T) T {
	return slices.MinFunc(objects, func(a, b T) int { return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time) })
}

// Distinct sorts names and leaves out the repeats.
func Distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// Age is a duration as kubectl prints it, such as 5m3s or 2d.
func Age(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

// Selects reports whether a selector matches some labels. A selector that is nil or invalid matches nothing.
func Selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
