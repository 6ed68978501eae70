package training

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// A script reports each step and command on descriptor 3, in fields that end with a zero byte.
// At the start of a step, it waits for a line on descriptor 4.
const (
	announce = `printf 'step\0%%s\0' %s >&3; read -r _ <&4 || exit 1;`
	// shim stands before a tool on PATH. The script gets the tool's own status, and its output by way of a file,
	// since a variable cannot hold a zero byte.
	shim = `#!/bin/sh
PATH=${PATH#*:} tool=${0##*/}
output=$0.$$.out errors=$0.$$.err
"$tool" "$@" >"$output" 2>"$errors"
status=$?
printf '%s\0' command "$(($# + 1))" "$tool" "$@" "$(cat "$output" "$errors" | LC_ALL=C tr -d '\000')" >&3
cat "$errors" >&2
cat "$output"
exit $status
`
)

var tools = []string{"kubectl", "govc", "etcdctl", "bosh", "ssh", "sshpass", "nsx-api"}

// announcing is the runbook with each of its steps reporting its start.
func announcing(fixes harness.Fixes) string {
	steps := slices.Clone(fixes.Steps)
	for i, step := range steps {
		steps[i].Script = fmt.Sprintf(announce, step.Name) + "\n" + step.Script
	}
	return fixes.Replacing(steps...)
}

// perform runs a script in the remediation's environment, and shows each tool that it calls with that tool's output.
func (d Demo) perform(ctx context.Context, c harness.Console, source string) error {
	// A shim writes beside itself, and this is the one folder that an isolated script can write to.
	shims := filepath.Join(c.Scratch(), "shown")
	if err := writeShims(shims); err != nil {
		return fmt.Errorf("prepare the demo's tools: %w", err)
	}
	events, scriptEvents, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("open a pipe from the demo's script: %w", err)
	}
	defer events.Close()
	scriptProceed, proceed, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("open a pipe to the demo's script: %w", errors.Join(err, scriptEvents.Close()))
	}
	defer proceed.Close()

	c.Command = "PATH=" + text.Word(shims) + ":$PATH\n" + source
	c.Files = []*os.File{scriptEvents, scriptProceed}
	process, err := remediation.Start(c.Config)
	// The events end only when the script alone holds its end of the pipe.
	_, _ = scriptEvents.Close(), scriptProceed.Close()
	if err != nil {
		return fmt.Errorf("start the demo's script: %w", err)
	}
	defer process.Kill()
	defer context.AfterFunc(ctx, process.Kill)()
	d.narrate(ctx, c, bufio.NewReader(events), proceed)
	<-process.Exited
	switch {
	case process.Err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%w: %s", process.Err, text.LastLine(process.Output()))
}

func writeShims(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	err := os.MkdirAll(dir, 0o700)
	for _, tool := range tools {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, tool), []byte(shim), 0o700))
	}
	return err
}

// narrate shows a script's steps and commands until the script ends.
func (d Demo) narrate(ctx context.Context, c harness.Console, events *bufio.Reader, proceed io.Writer) {
	field := func() string {
		value, _ := events.ReadString(0)
		return strings.TrimSuffix(value, "\x00")
	}
	// Of a command that is repeated until it works, only the first try and the last are shown.
	var last, lastOutput string
	repeats, steps := 0, 0
	showLastTry := func() {
		if repeats > 0 {
			d.Command(last, lastOutput)
		}
		repeats, last = 0, ""
	}
	defer showLastTry()
	for kind := field(); kind != ""; kind = field() {
		if kind == "step" {
			name := field()
			showLastTry()
			steps++
			d.step(ctx, steps, name)
			fmt.Fprintln(proceed)
			continue
		}
		count, _ := strconv.Atoi(field())
		args := make([]string, count)
		for i := range args {
			args[i] = field()
		}
		line, output := text.Command(args...), field()
		if !utf8.ValidString(output) {
			output = "(binary data)"
		}
		if line == last {
			repeats++
			lastOutput = output
			continue
		}
		showLastTry()
		d.Command(line, output)
		d.scenes.addCommand(text.Clip(c.Redact(line), longestCommand))
		last = line
	}
}

// longestCommand bounds a command on the page.
const longestCommand = 400

func (d Demo) step(ctx context.Context, number int, name string) {
	i := slices.IndexFunc(d.Fixes.Steps, func(s harness.RunbookStep) bool { return s.Name == name })
	if i < 0 {
		return
	}
	step := d.Fixes.Steps[i]
	title := fmt.Sprintf("Step %d", number)
	d.Stress(title + ". " + step.Why)
	// The script has just ended the last step, whose commands stay on the page while the presenter talks about this one.
	d.scenes.announce(title + ". " + step.Why)
	_ = d.pause(ctx) // An interrupt ends the script too.
	d.scenes.begin(title, step.Why)
	// An edit of text calls no tool, so its own source is shown.
	first, rest, _ := strings.Cut(step.Script, "\n")
	program, _, _ := strings.Cut(first, " ")
	if slices.Contains([]string{"sed", "awk", "cat"}, program) {
		d.Command(first, rest)
		d.scenes.addCommand(text.Clip(text.Line(step.Script), longestCommand))
	}
}
