// Package terminal shows runs as they go.
package terminal

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// Style is what the output can show.
type Style struct {
	// Live redraws the running phase's line.
	Live  bool
	Color bool
}

// Detect gives plain lines unless the file is a terminal, and no colour under NO_COLOR.
func Detect(f *os.File) Style {
	live := term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
	return Style{Live: live, Color: live && os.Getenv("NO_COLOR") == ""}
}

type color int

const (
	plain  color = 0
	bold   color = 1
	dim    color = 2
	red    color = 31
	green  color = 32
	yellow color = 33
	cyan   color = 36
)

func (s Style) paint(c color, words string) string {
	if !s.Color || c == plain {
		return words
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, words)
}

func (s Style) outcome(v report.Verdict, words string) string {
	switch v {
	case report.Pass:
		return s.paint(green, words)
	case report.Fail:
		return s.paint(red, words)
	}
	return s.paint(yellow, words)
}
