package sitefile

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/internal/judge/replica"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func (s *Site) addCapture(ctx context.Context) (err error) {
	if s.Capture.Text == "" {
		return nil
	}
	s.Replica, err = replica.Load(ctx, s.locate(s.Capture.Text))
	if err != nil {
		return s.Capture.Errorf("%w", err)
	}
	s.Local.Nodes, s.Local.Pods = s.Replica.Nodes, s.Replica.Pods
	return nil
}

// layCapture comes after the scenario's set-up, so that the scenario wins wherever both have an object.
func (u *setUp) layCapture(ctx context.Context) error {
	if u.Replica == nil {
		return nil
	}
	ctx, end := poll.Begin(ctx, "the site's capture")
	defer end()
	adopt := func(put func() error) error { return u.lay(ctx, wire.Adoption{Inert: true}, wire.MoreSteps, put) }
	sentences, err := u.Replica.Lay(ctx, replica.Platform{Kube: u.kube, Adopt: adopt, Budget: u.Budget})
	if err != nil {
		return fmt.Errorf("lay the capture %s: %w", u.Capture.Text, err)
	}
	return u.ListLimits(ctx, sentences)
}
