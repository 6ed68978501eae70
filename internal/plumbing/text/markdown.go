package text

import (
	"fmt"
	"strings"
)

// Code is s as inline code that is safe anywhere in Markdown, a table's cell included.
func Code(s string) string {
	var b strings.Builder
	for _, r := range Line(s) {
		if strings.ContainsRune("\\`*_[]<>&|~$!@:", r) {
			fmt.Fprintf(&b, "&#%d;", r)
		} else {
			b.WriteRune(r)
		}
	}
	return "<code>" + b.String() + "</code>"
}

// CodeBlock is s as a block of Markdown with one line.
func CodeBlock(s string) string { return Block(Line(s)) }

// Block is s as a block of Markdown. An indented block has no end marker that s could hold.
func Block(s string) string { return "\n    " + strings.Join(Rows(s), "\n    ") + "\n\n" }
