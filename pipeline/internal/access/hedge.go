package access

import (
	"context"
	"time"
)

// firstAnswer sends a read again each time that patience runs out, and returns whatever comes back first.
// The earlier reads go on meanwhile, so a server that is only slow still gets to answer.
func firstAnswer[T any](ctx context.Context, patience time.Duration, read func(context.Context) (T, error)) (T, error) {
	const mostReads = 6
	type answer struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, mostReads)
	for sent := 1; ; sent++ {
		go func() {
			value, err := read(ctx)
			answers <- answer{value, err}
		}()
		var again <-chan time.Time
		if sent < mostReads {
			again = time.After(patience)
		}
		select {
		case first := <-answers:
			return first.value, first.err
		case <-again:
		}
	}
}
