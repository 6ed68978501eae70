// Package tailbuf keeps the end of a stream, in bounded memory.
package tailbuf

import "sync"

// Buffer holds at least the last limit bytes that were written, and at most twice that.
type Buffer struct {
	mu      sync.Mutex
	limit   int
	data    []byte
	written int64
}

// New makes an empty buffer.
func New(limit int) *Buffer { return &Buffer{limit: limit} }

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written += int64(len(p))
	b.data = append(b.data, p...)
	if len(b.data) > 2*b.limit {
		b.data = b.data[:copy(b.data, b.data[len(b.data)-b.limit:])]
	}
	return len(p), nil
}

// Since returns what is still held of the stream after an offset, and the stream's length.
func (b *Buffer) Since(offset int64) (string, int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data[max(0, int64(len(b.data))-(b.written-offset)):]), b.written
}

func (b *Buffer) String() string {
	s, _ := b.Since(0)
	return s
}
