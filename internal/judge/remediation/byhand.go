package remediation

import (
	"context"
	"os"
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
	p.Kill = sync.OnceFunc(func() { cancel(); <-done })
	go func() {
		p.Err = work(ctx)
		close(done)
	}()
	return p, nil
}

// Variables are what a remediation gets on top of those that it inherits.
func Variables(c Config) ([]string, error) { return prepare(c) }

// Environ is this process's environment without what a remediation must not inherit, and with those variables.
func Environ(hide string, variables []string) []string {
	return override(inherited(os.Environ(), hide), variables)
}
