package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// This file stands between a script and the interpreter's builtins.

// missingBuiltins are those that the interpreter knows by name only. They are looked up as commands.
var missingBuiltins = strings.Fields(
	"bg bind caller compgen complete compopt disown enable fc fg history jobs kill newgrp suspend ulimit umask")

// divert replaces the builtins that would look at the real machine's files, and those that the interpreter lacks.
func (in *interpreter) divert(ctx context.Context, args []string) ([]string, error) {
	if tooDeep() {
		return nil, errTooDeep
	}
	call := args
	for len(call) > 1 && (call[0] == "builtin" || call[0] == "command" || call[0] == "--") {
		call = call[1:]
	}
	isLookup := len(call) < len(args) && strings.HasPrefix(call[0], "-") && strings.ContainsAny(call[0], "vV")
	switch {
	case (call[0] == "echo" || call[0] == "printf") && readerHasGone(interp.HandlerCtx(ctx).Stdout):
		// The builtins ignore a broken pipe, so a loop of them would never end.
		return []string{"exit", fmt.Sprint(statusBrokenPipe)}, nil
	case slices.Contains(adapted, args[0]):
		// child would copy the variables for each echo.
		c := *in.call
		c.Stderr = interp.HandlerCtx(ctx).Stderr
		return c.adapt(args), nil
	case call[0] == "eval" || call[0] == "source" || call[0] == ".":
		// The interpreter parses their text by itself.
		in.call.pipes.create()
		in.child(ctx).checkIncluded(call)
	// The interpreter panics at an empty name, and in a pipeline nothing can recover from that.
	case call[0] == "unset":
		return slices.DeleteFunc(slices.Clone(call), func(name string) bool { return name == "" }), nil
	case call[0] == "cd" && len(call) == 2 && !strings.HasPrefix(call[1], "-"):
		if c := in.child(ctx); c.Missed(call[1]) {
			fmt.Fprintf(c.Stderr, "bash: cd: %s: No such file or directory\n", call[1])
			return []string{"false"}, nil
		}
	case call[0] == "read" && needsOwnRead(ctx, call[1:]):
		return in.read(ctx, call[1:]), nil
	case call[0] == "pwd":
		return call[:1], nil
	case call[0] == "logout":
		return []string{"exit"}, nil
	case call[0] == "umask" && len(call) == 2:
		if _, ok := in.call.Shell.strictMask(call[1]); ok {
			return []string{"eval", maskVariable + "=" + call[1]}, nil
		}
		return append([]string{"env"}, call...), nil
	case call[0] == "trap":
		return in.trap(call), nil
	case call[0] == "type" && len(call) > 1 && !strings.HasPrefix(call[1], "-"):
		return append([]string{"which", "--describe"}, call[1:]...), nil
	case call[0] == "type", isLookup:
		return append([]string{"which"}, Operands(call[1:])...), nil
	case slices.Contains(missingBuiltins, call[0]):
		return append([]string{"env"}, call...), nil
	}
	return args, nil
}

// checkIncluded reports what the interpreter lacks in the text of eval or source. Those report their own errors.
func (c *Call) checkIncluded(args []string) {
	source := strings.Join(args[1:], " ")
	if args[0] != "eval" && len(args) > 1 {
		data, _ := c.Shell.Files.ReadFile(c.Shell.Abs(args[1]))
		source = string(data)
	}
	if file, err := syntax.NewParser().Parse(strings.NewReader(source), ""); err == nil {
		c.checkSyntax(file)
	}
}

// trap keeps the handler for SIGTERM, and passes on the two conditions that the interpreter has. No other signal is ever sent.
func (in *interpreter) trap(args []string) []string {
	if len(args) > 1 && args[1] == "--" {
		args = slices.Delete(slices.Clone(args), 1, 2)
	}
	if len(args) < 3 {
		return args
	}
	kept := slices.Clone(args[:2])
	for _, signal := range args[2:] {
		switch strings.TrimPrefix(strings.ToUpper(signal), "SIG") {
		case "EXIT", "0":
			kept = append(kept, "EXIT")
		case "ERR":
			kept = append(kept, "ERR")
		case "RETURN", "DEBUG":
			in.call.doubt("a trap for " + signal)
		case "TERM", "15":
			in.onTerm.Store(&args[1])
			if args[1] == "-" {
				in.onTerm.Store(nil)
			}
		}
	}
	if len(kept) == 2 {
		return []string{"true"}
	}
	return kept
}
