package terminal

import (
	"fmt"
	"io"
	"os"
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

// Wrap breaks words into lines, and a word too if it is longer than one.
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
			lines, line = append(lines, string(line[:width])), line[width:]
		}
	}
	return append(lines, string(line))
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
	fmt.Fprintln(p.Out, p.paint(cyan, "  $ "+text.Line(line)))
	rows := text.Rows(output)
	for _, row := range rows[:min(len(rows), most)] {
		// A short output is most likely an error, whose end matters.
		if len(rows) > 3 {
			row = text.Clip(row, p.Width()-5)
		}
		fmt.Fprintln(p.Out, "    "+text.Clip(row, 4*p.Width()))
	}
	if len(rows) > most {
		p.Aside("… and " + text.Count(len(rows)-most, "more line"))
	}
}

// Column is a numbered list under a heading. Each item is one or more paragraphs.
type Column struct {
	Heading string
	Items   [][]string
	// Empty stands in place of a list without items.
	Empty string
}

func (c Column) cells(width int) []string {
	cells := []string{c.Heading, strings.Repeat("─", width)}
	if len(c.Items) == 0 {
		return append(cells, Wrap(c.Empty, width)...)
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
