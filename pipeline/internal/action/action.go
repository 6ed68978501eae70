// Package action has every change that heal can make. Each is plain data, so that a journal can hold it,
// and each looks for its evidence before it acts, so that taking it twice is safe.
package action

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Action is one change, or one wait.
type Action interface {
	// Prepare looks for the action's evidence, and changes nothing. Its Apply is nil if there is nothing to do.
	// Its error, like that of Apply, can be a Changed, a NotYet or a NeedsPerson. After an error, Apply must not be called.
	Prepare(context.Context, *access.Systems) (Apply, error)
	// Commands do the same by hand.
	Commands(*access.Systems) []string
}

// Apply makes a change on the evidence that Prepare has just seen. It gives each object to save before it changes it.
type Apply func(Save) error

func onlyIf(needed bool, apply Apply) Apply {
	if !needed {
		return nil
	}
	return apply
}

func onHost(ctx context.Context, s *access.Systems, host, command string) Apply {
	return func(Save) error {
		_, err := s.Run(ctx, host, command)
		return err
	}
}

// Goal is an action whose effect has to be waited for.
type Goal interface {
	Met(context.Context, *access.Systems) error
}

// Watched is a Goal that is met by a change to some objects of the cluster, so that the wait for it can follow their events.
type Watched interface {
	Goal
	Watches() access.Selection
}

// Save keeps a copy of something as it is now. The name ends in the file's extension.
type Save func(name string, content io.WriterTo) error

// Changed says that the platform is no longer as the plan found it, so that acting would now be wrong.
type Changed string

func (c Changed) Error() string { return string(c) }

// NotYet says that acting is not safe now, and may be in a moment. heal tries again until its patience ends.
type NotYet string

func (n NotYet) Error() string { return string(n) }

// NeedsPerson says that the rest of the repair is not heal's to make.
type NeedsPerson string

func (n NeedsPerson) Error() string { return string(n) }

// wait is the part of a Goal that changes nothing.
type wait struct{}

func (wait) Prepare(context.Context, *access.Systems) (Apply, error) { return nil, nil }
func (wait) Commands(*access.Systems) []string                       { return nil }

// disruptive is the part of an action that always needs --allow disruptive.
type disruptive struct{}

func (disruptive) disrupts() bool { return true }

// Disrupts reports whether an action weakens a policy, replaces other people's pods, overwrites a site's edits, or interrupts
// other tenants. Such an action needs --allow disruptive, whatever its plan says.
func Disrupts(a Action) bool {
	marked, ok := a.(interface{ disrupts() bool })
	return ok && marked.disrupts()
}

// Digest stands for a value that is too long to keep in a journal.
func Digest[T any](value T) string {
	data, _ := json.Marshal(value) // Its callers pass strings and Kubernetes' types, which always marshal.
	return fmt.Sprintf("%.12x", sha256.Sum256(data))
}
