package capture

import (
	"io"
	"strings"
)

// Each log keeps its last longestTail bytes, or fewer where all of them together would pass mostLogBytes.
const (
	longestTail  = 64 << 10
	mostLogBytes = 64 << 20
)

// tails holds the ends of logs in bounded memory.
type tails struct {
	byName       map[LogName]string
	limit, total int
}

func newTails() tails { return tails{byName: map[LogName]string{}, limit: longestTail} }

func (t *tails) read(name LogName, stream io.Reader, size int64) (err error) {
	// One more byte tells whether the tail begins with a whole line.
	skip := max(0, size-int64(t.limit)-1)
	if seeker, seeks := stream.(io.Seeker); seeks {
		_, err = seeker.Seek(skip, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, stream, skip)
	}
	if err != nil {
		return err
	}
	tail := make([]byte, size-skip)
	if _, err := io.ReadFull(stream, tail); err != nil {
		return err
	}
	t.keep(name, string(tail))
	return nil
}

func (t *tails) keep(name LogName, log string) {
	// A must-gather has an empty file for each way of getting a log that did not work.
	if log == "" && (name.Previous || t.byName[name] != "") {
		return
	}
	t.total -= len(t.byName[name])
	t.byName[name] = lastLines(log, t.limit)
	t.total += len(t.byName[name])
	for t.total > mostLogBytes {
		t.limit, t.total = t.limit/2, 0
		for name, log := range t.byName {
			t.byName[name] = lastLines(log, t.limit)
			t.total += len(t.byName[name])
		}
	}
}

func lastLines(log string, limit int) string {
	if len(log) <= limit {
		return log
	}
	_, whole, _ := strings.Cut(log[len(log)-limit-1:], "\n")
	return strings.Clone(whole)
}
