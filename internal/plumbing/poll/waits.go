package poll

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Waits knows what is being waited for under a context, so that a person can be told. The zero value is ready to use.
//
// Waits nest through steps that know nothing of each other, so only their context can connect them.
type Waits struct {
	mu   sync.Mutex
	open []*wait
	// cancelled reports whether the followed context has ended. The waits that were open then stay so.
	cancelled func() bool
}

type wait struct {
	all     *Waits
	parent  *wait
	what    string
	began   time.Time
	last    error
	because string
}

type waitKey struct{}

// Follow returns a context under which Begin and Saw report to w.
func (w *Waits) Follow(ctx context.Context) context.Context {
	w.cancelled = func() bool { return ctx.Err() != nil }
	return context.WithValue(ctx, waitKey{}, &wait{all: w})
}

// Begin names what is done under the returned context, until end is called.
func Begin(ctx context.Context, what string) (_ context.Context, end func()) {
	parent, followed := ctx.Value(waitKey{}).(*wait)
	if !followed || ctx.Err() != nil {
		return ctx, func() {}
	}
	all := parent.all
	this := &wait{all: all, parent: parent, what: what, began: time.Now()}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = append(all.open, this)
	return context.WithValue(ctx, waitKey{}, this), func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if !all.cancelled() {
			all.open = slices.DeleteFunc(all.open, func(other *wait) bool { return other == this })
		}
	}
}

// Saw notes how the latest try under ctx has ended. Until does that by itself.
func Saw(ctx context.Context, err error) {
	if this, followed := ctx.Value(waitKey{}).(*wait); followed && !Over(ctx) {
		this.all.mu.Lock()
		defer this.all.mu.Unlock()
		this.last = err
	}
}

// Because gives the wait under ctx a reason that says more than its last error. An empty one takes that back.
func Because(ctx context.Context, reason string) {
	if this, followed := ctx.Value(waitKey{}).(*wait); followed {
		this.all.mu.Lock()
		defer this.all.mu.Unlock()
		this.because = reason
	}
}

func (w *wait) reason() string {
	if w.because == "" && w.last != nil {
		return w.last.Error()
	}
	return w.because
}

// Longer describes the innermost waits that have lasted for at least d, each with its last error.
// One that has seen no error gives way to the wait around it, if that has.
func (w *Waits) Longer(d time.Duration) (sentences []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	long := slices.DeleteFunc(slices.Clone(w.open), func(this *wait) bool { return time.Since(this.began) < d })
	for _, this := range long {
		if slices.ContainsFunc(long, func(other *wait) bool { return other.parent == this }) {
			continue
		}
		sentence := this.what
		for outer := this; outer != nil; outer = outer.parent {
			if outer.reason() != "" {
				sentence = outer.what + ": " + outer.reason()
				break
			}
		}
		if !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
	}
	return sentences
}
