// Package text prepares other people's words for display.
package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Line makes s one printable line: control characters become visible escapes.
func Line(s string) string {
	var b strings.Builder
	for _, r := range strings.TrimSpace(s) {
		switch {
		case r == '\n' || r == '\t':
			b.WriteByte(' ')
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Clip shortens s to at most n characters.
func Clip(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:max(n-1, 0)]) + "…"
	}
	return s
}

// Some lists the first few of what may be many names.
func Some(names []string) string {
	const few = 5
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// LastLine is the last line of s that is not blank.
func LastLine(s string) string {
	s = strings.TrimSpace(s)
	return s[strings.LastIndexByte(s, '\n')+1:]
}

// Unknown is the error for a name that is not among the valid ones.
func Unknown(what, name string, valid []string) error {
	if len(valid) == 0 {
		return fmt.Errorf("unknown %s %q", what, name)
	}
	typed := strings.ToLower(Clip(name, 64))
	nearest, best := "", -1
	for _, v := range valid {
		d := levenshtein.ComputeDistance(typed, strings.ToLower(v))
		if len(typed) > 2 && strings.Contains(v, typed) {
			d = 1
		}
		if best < 0 || d < best {
			nearest, best = v, d
		}
	}
	const few = 8
	if best > len(typed)/2 && len(valid) > 1 && len(valid) <= few {
		return fmt.Errorf("unknown %s %q; the nearest is %q, of %s", what, name, nearest, strings.Join(valid, ", "))
	}
	return fmt.Errorf("unknown %s %q; the nearest is %q", what, name, nearest)
}

// Count is a number with its noun, as in "1 check" and "2 checks". The noun's plural must end in a plain s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

var (
	colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	// terminalCode is a sequence that colours text, moves the cursor or sets a title.
	terminalCode = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(\a|\x1b\\)`)
	// overwritten is the part of a row that a progress bar has drawn over.
	overwritten = regexp.MustCompile(`(?m)^[^\n]*\r([^\r\n])`)
)

// Settled is a program's output as a terminal would have left it, with only the last state of each progress bar.
func Settled(output string) string {
	return overwritten.ReplaceAllString(terminalCode.ReplaceAllString(output, ""), "$1")
}

// Rows makes a program's output printable, line by line. Each row keeps its indentation, and loses its colours.
func Rows(s string) (rows []string) {
	s = strings.TrimRightFunc(colourCode.ReplaceAllString(s, ""), unicode.IsSpace)
	for row := range strings.Lines(strings.TrimLeft(s, "\r\n")) {
		row = strings.ReplaceAll(row, "\t", "    ")
		indent := row[:len(row)-len(strings.TrimLeft(row, " "))]
		rows = append(rows, indent+Line(row))
	}
	return rows
}
