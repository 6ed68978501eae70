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

// separators is IFS if that has no white space, so that a field can be empty. The interpreter's read would drop such a field.
func separators(ctx context.Context) string {
	ifs := interp.HandlerCtx(ctx).Env.Get("IFS").String()
	if strings.ContainsAny(ifs, " \t\n") {
		return ""
	}
	return ifs
}

func needsOwnRead(ctx context.Context, args []string) bool {
	return separators(ctx) != "" || slices.ContainsFunc(args, otherReadFlag.MatchString)
}

// splitFields makes at most limit fields, or any number if that is negative. A separator at the end begins no field.
func splitFields(text, separators string, limit int) (fields []string) {
	for text != "" {
		at := strings.IndexAny(text, separators)
		if at < 0 || len(fields) == limit-1 && at < len(text)-1 {
			return append(fields, text)
		}
		fields, text = append(fields, text[:at]), text[at+1:]
	}
	return fields
}

// read does the work of read -d and of read with such separators, and returns the command that sets the variables.
// It refuses the other flags that are lacking.
func (in *interpreter) read(ctx context.Context, args []string) []string {
	c := in.child(ctx)
	o := NewOptions(args, func(words string) error { return errors.New("read " + words) })
	raw, delimiter, isArray := o.Bool("-r"), o.String("-d", "\n"), o.Bool("-a")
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
	ifs := separators(ctx)
	if len(names) == 0 {
		names, config.Env, ifs = []string{"REPLY"}, expand.ListEnviron("IFS="), ""
	}
	limit := len(names)
	if *isArray {
		limit = -1
	}
	values := expand.ReadFields(config, text, limit, *raw)
	if ifs != "" && (*raw || !strings.Contains(text, `\`)) {
		values = splitFields(text, ifs, limit)
	}
	if *isArray {
		return []string{"eval", fmt.Sprintf("%s=(%s); %t", names[0], shellescape.QuoteCommand(values), complete)}
	}
	values = append(values, make([]string, len(names))...)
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
