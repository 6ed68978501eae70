package node

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
)

const logLimit = 128 << 10

// log is the end of what a container printed in one instance.
type log struct {
	pod *pod

	mu sync.Mutex
	// entries are lines, or the parts of one that were written separately. dropped counts those before the first.
	entries       []entry
	dropped, size int
	closed        bool
	// grown closes when there is more to read, or will be no more.
	grown chan struct{}
}

type entry struct {
	at   time.Time
	text string
	// continues says that the entry does not begin a line.
	continues bool
}

func newLog(p *pod) *log { return &log{pod: p, grown: make(chan struct{})} }

func (l *log) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return len(data), nil
	}
	spec := l.pod.latest.Load()
	for line := range strings.Lines(string(data)) {
		continues := len(l.entries) > 0 && !strings.HasSuffix(l.entries[len(l.entries)-1].text, "\n")
		prefix := spec.Namespace + "/" + spec.Name + " "
		if continues {
			prefix = ""
		}
		fmt.Fprint(l.pod.node.PodLog, prefix+line)
		l.entries = append(l.entries, entry{time.Now(), line, continues})
		l.size += len(line)
	}
	for l.size > logLimit && len(l.entries) > 1 {
		l.size -= len(l.entries[0].text)
		l.entries = l.entries[1:]
		l.dropped++
	}
	close(l.grown)
	l.grown = make(chan struct{})
	return len(data), nil
}

func (l *log) rotate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped += len(l.entries)
	l.entries, l.size = nil, 0
}

func (l *log) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	close(l.grown)
}

// read gives the entries from a position on, and the position after them. more is nil once the log is complete.
func (l *log) read(from int) (entries []entry, next int, more <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		more = l.grown
	}
	return l.entries[max(0, from-l.dropped):], l.dropped + len(l.entries), more
}

// follow passes on the entries from a position, as they come, until the log is complete, pass returns false or ctx ends.
func (l *log) follow(ctx context.Context, position int, pass func([]entry) bool) {
	for {
		entries, next, more := l.read(position)
		position = next
		if !pass(entries) || more == nil {
			return
		}
		select {
		case <-more:
		case <-ctx.Done():
			return
		}
	}
}

// tail is the position at which the last so many lines begin.
func (l *log) tail(lines int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := len(l.entries)
	for lines > 0 && i > 0 {
		i--
		if !l.entries[i].continues {
			lines--
		}
	}
	return l.dropped + i
}

func (l *log) String() string {
	entries, _, _ := l.read(0)
	var all strings.Builder
	for _, e := range entries {
		all.WriteString(e.text)
	}
	return all.String()
}
