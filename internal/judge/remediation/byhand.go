package remediation

import (
	"context"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
)

// ByHand is a Process whose work is a function of this program, such as a person's shell.
func ByHand(ctx context.Context, c Config, work func(context.Context) error) (*Process, error) {
	if _, err := prepare(c); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	p := &Process{Started: time.Now(), Exited: done, output: tailbuf.New(keptOutput), findings: c.Findings()}
	p.Lingers = func() bool { return false }
	p.Scripts = func() [][]string { return nil }
	p.Refused = func() []string { return nil }
	p.Kill = sync.OnceFunc(func() { cancel(); <-done })
	go func() {
		p.Err = work(ctx)
		close(done)
	}()
	return p, nil
}
