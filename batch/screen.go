package batch

import (
	"sync"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// screen holds back what a run shows until it is opened.
type screen struct {
	mu   sync.Mutex
	open bool
	// view is nil for a run whose phases are not shown.
	view  *terminal.View
	early []report.Event
}

func (s *screen) isOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

func (s *screen) openOn(view *terminal.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open, s.view = true, view
	for _, event := range s.early {
		view.Show(event)
	}
}

// forget drops what has been held back.
func (s *screen) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.early = nil
}

func (s *screen) show(event report.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open {
		s.view.Show(event)
	} else {
		s.early = append(s.early, event)
	}
}

// output drops what a daemon prints before the screen has been opened. Its log has that too.
func (s *screen) output(lines string) {
	if s.isOpen() {
		s.view.Output(lines)
	}
}
