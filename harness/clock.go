package harness

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

const (
	tick = 100 * time.Millisecond
	// briskRead is what an API read takes on a machine that has a core to spare.
	briskRead  = 5 * time.Millisecond
	maxStretch = 8
)

// clock measures budgets. It runs slower while the platform is short of CPU, so that a
// busy machine makes a run take longer and does not make a good remediation fail.
type clock struct {
	// lost is how far it has fallen behind the wall clock, in nanoseconds.
	lost atomic.Int64
}

func stretch(read, brisk time.Duration) time.Duration { return min(max(read/brisk, 1), maxStretch) }

// follow times a read on every tick. A read that is refused says nothing about the machine.
func (c *clock) follow(ctx context.Context, p *Platform) {
	// A few reads in a row that time out are a stall. More are an outage, which must not stop the clock.
	const maxStalls = 3
	stalls := 0
	for began := time.Now(); p.Kube != nil && poll.Pause(ctx, tick); began = time.Now() {
		limited, cancel := context.WithTimeout(ctx, 2*time.Second)
		asked := time.Now()
		if p.Kube.Get(limited, client.ObjectKey{Name: corev1.NamespaceDefault}, &corev1.Namespace{}) == nil || poll.Over(limited) && stalls < maxStalls {
			elapsed := time.Since(began)
			c.lost.Add(int64(elapsed - elapsed/stretch(time.Since(asked), p.Paced(briskRead))))
		}
		if stalls++; !poll.Over(limited) {
			stalls = 0
		}
		cancel()
	}
}

// allow is context.WithTimeout, by this clock. The cap ends a budget whose time is both stretched and excused.
func (c *clock) allow(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, maxStretch*d)
	lost := c.lost.Load()
	go func() {
		defer cancel()
		for d > 0 && poll.Pause(ctx, d) {
			now := c.lost.Load()
			d, lost = time.Duration(now-lost), now
		}
	}()
	return ctx, cancel
}
