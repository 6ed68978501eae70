package access

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func TestAReadThatHangsIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		third := func(ctx context.Context) (int32, error) {
			number := reads.Add(1)
			if number < 3 {
				<-ctx.Done()
			}
			return number, ctx.Err()
		}
		NewWithT(t).Expect(firstAnswer(t.Context(), time.Second, third)).To(BeEquivalentTo(3))
	})
}

func TestAServerThatNeverAnswersGetsOnlyAFewReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var reads atomic.Int32
		_, err := firstAnswer(ctx, time.Second, func(ctx context.Context) (int, error) {
			reads.Add(1)
			<-ctx.Done()
			return 0, ctx.Err()
		})
		g.Expect(err).To(MatchError(context.DeadlineExceeded))
		g.Expect(reads.Load()).To(BeEquivalentTo(6))
	})
}
