package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// otherReadFlag is one that the interpreter's read lacks.
var otherReadFlag = regexp.MustCompile(`^-[rsa]*[deinNtu]`)

// read does the work of read -d, and returns the command that sets the variables. It refuses the other flags that are lacking.
func (in *interpreter) read(ctx context.Context, args []string) []string {
	c := in.child(ctx)
	o := NewOptions(args, func(words string) error { return errors.New("read " + words) })
	raw, delimiter := o.Bool("-r"), o.String("-d", "\n")
	names, err := o.Parse()
	if err == nil && slices.ContainsFunc(names, func(name string) bool { return !syntax.ValidName(name) }) {
		err = errors.New("read " + strings.Join(args, " "))
	}
	if err != nil {
		// A loop that never ran may have been the repair.
		fmt.Fprintln(c.Stderr, "bash:", c.Shell.refuse(err.Error(), false))
		return []string{"eval", "(exit 2)"}
	}
	text, complete := readUntil(c.Stdin, (*delimiter + "\x00")[0])
	config := &expand.Config{Env: interp.HandlerCtx(ctx).Env}
	if len(names) == 0 {
		names, config.Env = []string{"REPLY"}, expand.ListEnviron("IFS=")
	}
	values := append(expand.ReadFields(config, text, len(names), *raw), make([]string, len(names))...)
	var script strings.Builder
	for i, name := range names {
		fmt.Fprintf(&script, "%s=%s; ", name, shellescape.Quote(values[i]))
	}
	return []string{"eval", fmt.Sprint(script.String(), complete)}
}

// readUntil goes by the byte, which leaves the rest for the next command. A variable cannot hold a NUL.
func readUntil(input io.Reader, delimiter byte) (_ string, complete bool) {
	var text []byte
	for next := make([]byte, 1); len(text) < Capacity; {
		if _, err := io.ReadFull(input, next); err != nil || next[0] == delimiter {
			return string(text), err == nil
		}
		if next[0] != 0 {
			text = append(text, next[0])
		}
	}
	return string(text), false
}
