package terminal

import (
	"bytes"
	"context"
	"os"
	"sync"

	"golang.org/x/term"
)

// Keys has what is typed, and closes at the end of the input. A read cannot be taken back, so there is one reader for all.
var Keys = sync.OnceValue(func() <-chan []byte {
	keys := make(chan []byte)
	go func() {
		defer close(keys)
		for buffer := make([]byte, 4096); ; {
			n, err := os.Stdin.Read(buffer)
			for line := range bytes.Lines(buffer[:n]) {
				keys <- bytes.Clone(line)
			}
			if err != nil {
				return
			}
		}
	}()
	return keys
})

// Interactive reports whether a person can type.
func Interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// AwaitEnter also returns at the end of the input, and when ctx ends.
func AwaitEnter(ctx context.Context) {
	for {
		select {
		case typed, open := <-Keys():
			if !open || bytes.HasSuffix(typed, []byte("\n")) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
