package poll

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func TestWaitsSayWhatIsAwaitedAlsoOnceCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		var waits Waits
		ctx, cancel := context.WithCancel(t.Context())
		ctx, endPhase := Begin(waits.Follow(ctx), "the phase")
		_, end := Begin(ctx, "a step that has ended")
		end()
		go func() {
			defer endPhase()
			ctx, end := Begin(ctx, "the step")
			defer end()
			_ = Until(ctx, func(ctx context.Context) error {
				ctx, end := Begin(ctx, "one try")
				defer end()
				Pause(ctx, time.Second)
				return errors.Join(errors.New("not ready"), ctx.Err())
			})
		}()
		time.Sleep(2500 * time.Millisecond)
		g.Expect(waits.Longer(time.Minute)).To(BeEmpty())
		g.Expect(waits.Longer(2 * time.Second)).To(Equal([]string{"the step: not ready"}))
		cancel()
		synctest.Wait()
		g.Expect(waits.Longer(0)).To(Equal([]string{"the step: not ready"}))
	})
}
