package etcd

import (
	"bytes"
	"io"
	"reflect"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// translator replaces addresses in whole lines. In a table it keeps the columns in line, as far as a shorter address lets it.
type translator struct {
	to      io.Writer
	pairs   []string
	pending []byte
}

// translateOutput has a command print other addresses. pairs has each real one and its replacement, and the first that fits counts.
func translateOutput(c *shell.Call, pairs []string) (flush func()) {
	stdout, stderr := &translator{to: c.Stdout, pairs: pairs}, &translator{to: c.Stderr, pairs: pairs}
	// One writer for both keeps their order.
	if reflect.ValueOf(c.Stdout).Comparable() && c.Stdout == c.Stderr {
		stderr = stdout
	}
	c.Stdout, c.Stderr = stdout, stderr
	return func() {
		c.Stdout, c.Stderr = stdout.to, stderr.to
		// The command has its status already.
		_ = stdout.pass(len(stdout.pending))
		_ = stderr.pass(len(stderr.pending))
	}
}

func (t *translator) Write(data []byte) (int, error) {
	t.pending = append(t.pending, data...)
	return len(data), t.pass(bytes.LastIndexByte(t.pending, '\n') + 1)
}

func (t *translator) pass(length int) error {
	lines := string(t.pending[:length])
	t.pending = t.pending[length:]
	for line := range strings.Lines(lines) {
		isRow := strings.HasPrefix(line, "|") || strings.HasPrefix(line, "│")
		for i := 0; i < len(t.pairs); i += 2 {
			real, shown := t.pairs[i], t.pairs[i+1]
			if isRow {
				shown += strings.Repeat(" ", max(0, len(real)-len(shown)))
			}
			line = strings.ReplaceAll(line, real, shown)
		}
		if _, err := io.WriteString(t.to, line); err != nil {
			return err
		}
	}
	return nil
}
