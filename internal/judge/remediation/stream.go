package remediation

import (
	"bytes"
	"io"
)

// longestLine is how much is held back while a line has no end.
const longestLine = 64 << 10

// lineStream passes on whole lines, since a secret that is split between two writes could not be recognised.
type lineStream struct {
	show    func(line string)
	redact  func(string) string
	pending []byte
	// skipping is set while the rest of a line that was too long is dropped.
	skipping bool
}

var _ io.Writer = (*lineStream)(nil)

func (s *lineStream) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		piece, whole := bytes.CutSuffix(piece, []byte("\n"))
		if !s.skipping {
			s.pending = append(s.pending, piece...)
		}
		switch {
		case whole && s.skipping:
			s.skipping = false
		case whole:
			s.emit()
		case len(s.pending) > longestLine:
			// The cut is made after redacting, and well before the end, which may hold the start of a secret.
			redacted := s.redact(string(s.pending))
			s.show(redacted[:len(redacted)/2] + " [the rest of this line is left out]")
			s.pending, s.skipping = nil, true
		}
	}
	return len(data), nil
}

func (s *lineStream) emit() {
	s.show(s.redact(string(s.pending)))
	s.pending = s.pending[:0]
}

// flush shows a last line that has no end.
func (s *lineStream) flush() {
	if len(s.pending) > 0 {
		s.emit()
	}
}
