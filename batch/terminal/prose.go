package terminal

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Prose writes for a room to read.
type Prose struct {
	Style
	Out io.Writer
}

// Width is that of the terminal, within what is easy to read.
func (Prose) Width() int {
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width >= 40 {
		return min(width, 140)
	}
	return 120
}

// Wrap breaks words into lines. A name or a path that is longer than a line is broken after one of its parts.
func Wrap(words string, width int) (lines []string) {
	var line []rune
	for word := range strings.FieldsSeq(text.Line(words)) {
		if len(line) > 0 && len(line)+1+utf8.RuneCountInString(word) > width {
			lines, line = append(lines, string(line)), nil
		} else if len(line) > 0 {
			line = append(line, ' ')
		}
		line = append(line, []rune(word)...)
		for len(line) > width {
			end := lastBreak(line[:width])
			lines, line = append(lines, string(line[:end])), line[end:]
		}
	}
	return append(lines, string(line))
}

func lastBreak(full []rune) int {
	for i, r := range slices.Backward(full) {
		if i > 0 && strings.ContainsRune("/.,:;=-_&?]", r) {
			return i + 1
		}
	}
	return len(full)
}

// fold wraps a line for a terminal, which would break it in mid-word. Its later rows keep its indentation.
func (s Style) fold(line string, margin int) []string {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	indent := line[:len(line)-len(strings.TrimLeft(line, " "))]
	room := width - margin - len(indent) - 1
	if !s.Live || err != nil || room < 20 || margin+utf8.RuneCountInString(line) < width {
		return []string{line}
	}
	rows := Wrap(line, room)
	for i := range rows {
		rows[i] = indent + rows[i]
	}
	return rows
}

func (p Prose) lines(c color, indent, words string) {
	for _, line := range Wrap(words, p.Width()-len(indent)-1) {
		fmt.Fprintln(p.Out, indent+p.paint(c, line))
	}
}

// Heading begins a part.
func (p Prose) Heading(words string) {
	words = "── " + text.Line(words) + " "
	fmt.Fprintf(p.Out, "\n%s\n\n", p.paint(bold, words+strings.Repeat("─", max(p.Width()-1-utf8.RuneCountInString(words), 0))))
}

// Say writes a paragraph.
func (p Prose) Say(format string, args ...any) { p.lines(plain, "", fmt.Sprintf(format, args...)) }

// Stress writes one in bold, after an empty line.
func (p Prose) Stress(words string) {
	fmt.Fprintln(p.Out)
	p.lines(bold, "", words)
}

// Alarm writes an error as a component gave it.
func (p Prose) Alarm(words string) { p.lines(red, "  ", words) }

// Item writes an entry of a list, whose later lines are indented beneath the first.
func (p Prose) Item(sign, words string) {
	for _, line := range Wrap(words, p.Width()-5) {
		fmt.Fprintf(p.Out, "  %s %s\n", sign, line)
		sign = " "
	}
}

// Aside writes what matters less.
func (p Prose) Aside(words string) { p.lines(dim, "  ", words) }

// Command shows a command line, and as much of its output as fits a screen.
func (p Prose) Command(line, output string) {
	const most = 12
	margin := "  $ "
	for _, row := range p.fold(text.Line(line), len(margin)) {
		fmt.Fprintln(p.Out, p.paint(cyan, margin+row))
		margin = "    "
	}
	rows := text.Rows(text.Settled(output))
	for _, row := range rows[:min(len(rows), most)] {
		// A short output is most likely an error, whose end matters.
		if len(rows) > 3 {
			row = text.Clip(row, p.Width()-5)
		}
		fmt.Fprintln(p.Out, margin+strings.Join(p.fold(text.Clip(row, 4*p.Width()), len(margin)), "\n"+margin))
	}
	if len(rows) > most {
		p.Aside("… and " + text.Count(len(rows)-most, "more line"))
	}
}

// Column is a numbered list under a heading. Each item is one or more paragraphs.
type Column struct {
	Heading string
	Items   [][]string
	// Paragraphs come before the list.
	Paragraphs []string
}

func (c Column) cells(width int) []string {
	cells := []string{c.Heading, strings.Repeat("─", width)}
	for _, paragraph := range c.Paragraphs {
		cells = append(cells, Wrap(paragraph, width)...)
	}
	for i, paragraphs := range c.Items {
		margin := fmt.Sprintf("%2d. ", i+1)
		for _, paragraph := range paragraphs {
			for _, line := range Wrap(paragraph, width-len(margin)) {
				cells = append(cells, margin+line)
				margin = strings.Repeat(" ", len(margin))
			}
		}
	}
	return cells
}

// Columns shows two lists side by side.
func (p Prose) Columns(first, second Column) {
	width := (p.Width() - 4) / 2
	left, right := first.cells(width), second.cells(width)
	rows := max(len(left), len(right))
	left, right = append(left, make([]string, rows)...), append(right, make([]string, rows)...)
	for i := range rows {
		fmt.Fprintln(p.Out, strings.TrimRight(fmt.Sprintf("%-*s   %s", width, left[i], right[i]), " "))
	}
}
