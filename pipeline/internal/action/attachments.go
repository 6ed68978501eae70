package action

import (
	"cmp"
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

// vCenter's errors, as the CSI driver passes them on.
const (
	// Overloaded is its answer when its task queue is full.
	Overloaded = "Too many outstanding operations"
	// DeadSession is its answer to a call in a session that it has forgotten.
	DeadSession = "The session is not authenticated"
)

// noneFails returns an error while an attachment's error has these words.
func noneFails(all []volume.Attachment, words string) error {
	if failing := volume.WithError(all, words); len(failing) > 0 {
		return fmt.Errorf("attachment %s: %s", failing[0].Name, failing[0].Error)
	}
	return nil
}

// AwaitSession waits until no attachment fails on a dead session.
type AwaitSession struct{ wait }

func (AwaitSession) Met(ctx context.Context, s *access.Systems) error {
	all, err := volume.List(ctx, s)
	return cmp.Or(err, noneFails(all, DeadSession))
}

// Release is a step of a version 1 journal, which removed the driver's finalizers once a VM was gone.
// It changes nothing, because the driver removes them by itself and the plan's last step waits for that.
type Release struct {
	wait
	Node Node `json:"node"`
}
