package harness

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func TestALongWaitIsShownAlsoAfterAnInterrupt(t *testing.T) {
	var shown string
	result := judgeToy(t, "true", func(_ *toy, r *run) {
		r.Setup = func(ctx context.Context, _ *Platform) error {
			ctx, end := poll.Begin(ctx, "the database")
			defer end()
			return poll.Until(ctx, func(context.Context) error { return errors.New("it has no pod") })
		}
		r.Hooks.Progress = func(e report.Event) {
			if e.Waiting != "" {
				shown = e.Waiting
				r.abort(nil)
			}
		}
	})
	g := NewWithT(t)
	g.Expect(shown).To(Equal("the database: it has no pod"))
	g.Expect(result.Explanation).To(Equal("the run was interrupted in steady, while it waited for the database: it has no pod"))
}

func TestAStepThatRunsOutOfTimeWasNotInterrupted(t *testing.T) {
	result := judgeToy(t, "true", func(_ *toy, r *run) {
		r.limits.setup = 50 * time.Millisecond
		r.Setup = func(ctx context.Context, _ *Platform) error {
			<-ctx.Done()
			return ctx.Err()
		}
	})
	NewWithT(t).Expect(result.Explanation).To(HavePrefix("steady: its time ran out"))
}
