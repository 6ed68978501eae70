package training

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// A script tells the demo what it does on descriptor 3, in fields that end with a zero byte, and waits for leave on descriptor 4.
const (
	announce = `printf 'step\0%%s\0' %s >&3; read -r _ <&4 || exit 1;`
	// shim stands before a tool on PATH. The script gets the tool's own output and status.
	shim = `#!/bin/sh
PATH=${PATH#*:} tool=${0##*/}
errors=$0.$$
output=$("$tool" "$@" 2>"$errors"; status=$?; echo .; exit $status)
status=$?
printf '%s\0' command "$(($# + 1))" "$tool" "$@" "${output%.}$(cat "$errors")" >&3
cat "$errors" >&2
printf %s "${output%.}"
exit $status
`
)

var tools = []string{"kubectl", "govc", "etcdctl", "bosh", "ssh", "sshpass", "nsx-api"}

// perform runs a script in the remediation's environment, and shows each tool that it calls with that tool's output.
func (d Demo) perform(ctx context.Context, c trace.Console, source string) error {
	shims := filepath.Join(c.Dir, "shown")
	err := os.MkdirAll(shims, 0o700)
	for _, tool := range tools {
		if _, missing := os.Stat(filepath.Join(shims, tool)); missing != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(shims, tool), []byte(shim), 0o700))
		}
	}
	events, toldTo, eventsErr := os.Pipe()
	leaveFrom, leave, leaveErr := os.Pipe()
	defer events.Close()
	defer leave.Close()
	var process *remediation.Process
	if err = errors.Join(err, eventsErr, leaveErr); err == nil {
		c.Command, c.Files = "PATH="+text.Word(shims)+":$PATH\n"+source, []*os.File{toldTo, leaveFrom}
		process, err = remediation.Start(c.Config)
	}
	if err = errors.Join(err, toldTo.Close(), leaveFrom.Close()); err != nil {
		return err
	}
	defer process.Kill()
	defer context.AfterFunc(ctx, process.Kill)()
	d.narrate(ctx, bufio.NewReader(events), leave)
	if <-process.Exited; process.Err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("%w: %s", process.Err, text.LastLine(process.Output())))
	}
	return nil
}

func (d Demo) narrate(ctx context.Context, events *bufio.Reader, leave io.Writer) {
	field := func() string {
		value, _ := events.ReadString(0)
		return strings.TrimSuffix(value, "\x00")
	}
	// Of a command that is repeated until it works, only the first try and the last are shown.
	var last, lastOutput string
	repeats, steps := 0, 0
	flush := func() {
		if repeats > 0 {
			d.Command(last, lastOutput)
		}
		repeats, last = 0, ""
	}
	defer flush()
	for kind := field(); kind != ""; kind = field() {
		if kind == "step" {
			name := field()
			flush()
			steps++
			d.step(ctx, steps, d.Scripts.Steps[slices.IndexFunc(d.Scripts.Steps, func(s script.Step) bool { return s.Name == name })])
			fmt.Fprintln(leave)
			continue
		}
		count, _ := strconv.Atoi(field())
		args := make([]string, count)
		for i := range args {
			args[i] = field()
		}
		if line, output := text.Command(args...), field(); line == last {
			repeats, lastOutput = repeats+1, output
		} else {
			flush()
			d.Command(line, output)
			last = line
		}
	}
}

func (d Demo) step(ctx context.Context, number int, step script.Step) {
	d.Stress(fmt.Sprintf("Step %d. %s", number, step.Why))
	_ = d.pause(ctx) // An interrupt ends the script too.
	// An edit of text calls no tool, so its own source is shown.
	if first, rest, _ := strings.Cut(step.Source, "\n"); slices.Contains([]string{"sed", "awk", "cat"}, strings.Fields(first)[0]) {
		d.Command(first, rest)
	}
}
