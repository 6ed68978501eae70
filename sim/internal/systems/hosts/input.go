package hosts

import (
	"bufio"
	"io"
	"strings"

	"golang.org/x/term"
)

// input is where a session's lines come from.
type input struct {
	line, password func(prompt string) (string, error)
}

func terminalInput(t *term.Terminal) input {
	return input{password: t.ReadPassword, line: func(prompt string) (string, error) {
		t.SetPrompt(prompt)
		return t.ReadLine()
	}}
}

// plainInput shows no prompts, like a shell that reads a pipe.
func plainInput(r io.Reader) input {
	lines := bufio.NewReader(r)
	read := func(string) (string, error) {
		line, err := lines.ReadString('\n')
		if line != "" {
			err = nil
		}
		return strings.TrimRight(line, "\r\n"), err
	}
	return input{read, read}
}
