package text

import (
	"fmt"
	"strings"
	"unicode"

	"al.essio.dev/pkg/shellescape"
)

// Word is s as one word of a POSIX shell, on one printable line.
func Word(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return shellescape.Quote(s)
	}
	var b strings.Builder
	for _, c := range []byte(s) {
		switch {
		case c == '\n':
			b.WriteString(`\n`)
		case c < ' ' || c > '~' || c == '\\':
			fmt.Fprintf(&b, `\0%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	return `"$(printf %b ` + shellescape.Quote(b.String()) + `)"`
}

// Command is a command line that can be pasted.
func Command(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = Word(arg)
	}
	return strings.Join(words, " ")
}
