package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func init() {
	nothing := func(context.Context, *Call) error { return nil }
	register(map[string]Command{
		"sleep": sleep, "timeout": timeout, "env": env, "printenv": printenv, "xargs": xargs, "which": which,
		"nohup": wrapper(""), "nice": wrapper("-n --adjustment"), "setsid": wrapper(""), "stdbuf": wrapper("-i -o -e"), "busybox": wrapper(""),
		"hostname": hostname, "id": id, "uname": uname,
		"whoami": func(_ context.Context, c *Call) error { return c.println(c.Shell.User) },
		"sync":   nothing, "clear": nothing, "logger": nothing,
	})
}

// seconds reads a time as sleep and timeout do.
func seconds(text string) (time.Duration, error) {
	unit := time.Second
	for suffix, length := range map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour} {
		if amount, ok := strings.CutSuffix(text, suffix); ok {
			text, unit = amount, length
			break
		}
	}
	amount, err := strconv.ParseFloat(text, 64)
	if err != nil || amount < 0 || math.IsNaN(amount) {
		return 0, fmt.Errorf("invalid time interval '%s'", text)
	}
	const forever = 1 << 62
	return time.Duration(min(amount*float64(unit), forever)), nil
}

func sleep(ctx context.Context, c *Call) error {
	return c.each(c.Args, func(operand string) error {
		length, err := seconds(operand)
		if err == nil && !poll.Pause(ctx, length) {
			return Exit(statusTerminated)
		}
		return err
	})
}

func timeout(ctx context.Context, c *Call) error {
	o := c.Options()
	signal := o.String("-s --signal", "TERM")
	o.IgnoreValue("-k --kill-after")
	o.Ignore("--foreground")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) < 2 {
		return errors.New("usage: timeout DURATION COMMAND")
	}
	if !slices.Contains([]string{"TERM", "SIGTERM", "15"}, *signal) {
		return c.Unknown("--signal " + *signal)
	}
	limit, err := seconds(operands[0])
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(limit, math.MaxInt64))
	defer cancel()
	status := c.Exec(limited, operands[1:])
	if limited.Err() != nil && ctx.Err() == nil {
		const statusTimedOut = 124
		return Exit(statusTimedOut)
	}
	return status
}

// wrapper runs a command with settings that mean nothing here.
func wrapper(settings string) Command {
	return func(ctx context.Context, c *Call) error {
		o := c.Options()
		o.IgnoreValue(settings)
		o.StopAtOperand()
		command, err := o.Parse()
		if err != nil {
			return err
		}
		return c.Exec(ctx, command)
	}
}

func env(ctx context.Context, c *Call) error {
	o := c.Options()
	empty, unset := o.Bool("-i --ignore-environment"), o.List("-u --unset")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	c.Shell.Env = slices.DeleteFunc(slices.Clone(c.Shell.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return *empty || slices.Contains(*unset, name)
	})
	for len(operands) > 0 && strings.Contains(operands[0], "=") {
		c.Shell.Env, operands = append(c.Shell.Env, operands[0]), operands[1:]
	}
	if len(operands) == 0 {
		return c.printLines(c.Shell.Env)
	}
	return c.Exec(ctx, operands)
}

func (c *Call) printLines(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return c.println(strings.Join(lines, "\n"))
}

func printenv(_ context.Context, c *Call) error {
	if at := slices.IndexFunc(c.Args, isFlag); at >= 0 {
		return c.Unknown(c.Args[at])
	}
	if len(c.Args) == 0 {
		return c.printLines(c.Shell.Env)
	}
	return c.each(c.Args, func(name string) error {
		if !slices.ContainsFunc(c.Shell.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }) {
			return Exit(1)
		}
		return c.println(c.Shell.Getenv(name))
	})
}

// xargsItem is one item of xargs's input, in which quotes and backslashes keep blanks. xargsQuote is one such quotation.
var (
	xargsItem  = regexp.MustCompile(`(?:"[^"\n]*"|'[^'\n]*'|\\.|\S)+`)
	xargsQuote = regexp.MustCompile(`"([^"\n]*)"|'([^'\n]*)'|\\(.)`)
)

// xargsItems splits the input at a delimiter, or else into lines or words.
func xargsItems(input, delimiter string, wholeLines bool) (items []string) {
	switch {
	case input == "":
		return nil
	case delimiter != "":
		return strings.Split(strings.TrimSuffix(input, delimiter), delimiter)
	case wholeLines:
		items = regexp.MustCompile(`\S.*`).FindAllString(input, -1)
	default:
		items = xargsItem.FindAllString(input, -1)
	}
	for i, item := range items {
		items[i] = xargsQuote.ReplaceAllString(item, "$1$2$3")
	}
	return items
}

func replaceIn(words []string, old, replacement string) (replaced []string) {
	for _, word := range words {
		replaced = append(replaced, strings.ReplaceAll(word, old, replacement))
	}
	return replaced
}

func xargs(ctx context.Context, c *Call) error {
	o := c.Options()
	size, marker, delimiter := o.Int("-n --max-args", 0), o.String("-I", ""), o.String("-d --delimiter", "")
	skipEmpty, nul, verbose := o.Bool("-r --no-run-if-empty"), o.Bool("-0 --null"), o.Bool("-t --verbose")
	parallel := o.Int("-P --max-procs", 1)
	o.StopAtOperand()
	command, err := o.Parse()
	if err != nil {
		return err
	}
	if *parallel != 1 {
		c.Shell.notModelled("running xargs's commands at the same time")
	}
	if len(command) == 0 {
		command = []string{"echo"}
	}
	if *nul {
		*delimiter = `\0`
	}
	data, err := c.ReadFile("-")
	if err != nil {
		return err
	}
	items := xargsItems(string(data), strings.NewReplacer(`\0`, "\x00", `\n`, "\n", `\t`, "\t").Replace(*delimiter), *marker != "")
	var commands [][]string
	switch {
	case *marker != "":
		for _, item := range items {
			commands = append(commands, replaceIn(command, *marker, item))
		}
	case len(items) > 0:
		for batch := range slices.Chunk(items, cmp.Or(max(*size, 0), len(items))) {
			commands = append(commands, slices.Concat(command, batch))
		}
	case !*skipEmpty:
		commands = [][]string{command}
	}
	const statusSomeFailed, statusAborted, statusAbort = 123, 124, 255
	var status Exit
	for _, argv := range commands {
		if *verbose {
			fmt.Fprintln(c.Stderr, strings.Join(argv, " "))
		}
		switch c.Exec(ctx, argv) {
		case 0:
		case statusAbort:
			return c.Fail(statusAborted, "%s: exited with status 255; aborting", argv[0])
		default:
			status = statusSomeFailed
		}
	}
	return status
}

// which also stands in for type and command -v.
func which(_ context.Context, c *Call) error {
	o := c.Options()
	describe := o.Bool("--describe")
	commands, err := o.Parse()
	if err != nil {
		return err
	}
	return c.each(commands, func(name string) error {
		found := name
		if !interp.IsBuiltin(name) {
			if !c.Shell.Has(name) {
				return Exit(1)
			}
			found = cmp.Or(c.Shell.scriptPath(name), c.Shell.stubPath(name), "/usr/bin/"+path.Base(name))
		}
		if *describe {
			found = name + " is " + found
		}
		return c.println(found)
	})
}

// stubPath finds the file that stands for one of the machine's own commands, if there is one.
func (s Shell) stubPath(command string) (found string) {
	if s.Commands == nil || s.Commands(path.Base(command)) == nil {
		return ""
	}
	_ = Walk(s.Files, "/", func(name string, info fs.FileInfo) error { // What cannot be read is not the stub.
		if info.Name() == path.Base(command) && info.Size() == int64(len(Stub)) {
			found = name
		}
		return nil
	})
	return found
}

func hostname(ctx context.Context, c *Call) error {
	o := c.Options()
	address := o.Bool("-i -I --ip-address --all-ip-addresses")
	short := o.Bool("-s --short")
	o.Ignore("-f --fqdn")
	operands, err := o.Parse()
	switch {
	case err != nil:
		return err
	case len(operands) > 0:
		return c.NotModelled("changing the host's name")
	case *short:
		name, _, _ := strings.Cut(c.Shell.Hostname, ".")
		return c.println(name)
	case !*address:
		return c.println(c.Shell.Hostname)
	}
	addresses, err := c.Shell.lookup(ctx, c.Shell.Hostname)
	if err != nil {
		return err
	}
	return c.println(strings.Join(addresses, " "))
}

func id(_ context.Context, c *Call) error {
	o := c.Options()
	one, named := o.Bool("-u -g -G"), o.Bool("-n")
	operands, err := o.Parse()
	switch {
	case err != nil:
		return err
	case len(operands) > 0 && operands[0] != c.Shell.User:
		return c.NotModelled("id of another user")
	case *named:
		return c.println(c.Shell.User)
	case *one:
		return c.println(strconv.Itoa(userID(c.Shell.User)))
	}
	return c.println(fmt.Sprintf("uid=%[1]d(%[2]s) gid=%[1]d(%[2]s) groups=%[1]d(%[2]s)", userID(c.Shell.User), c.Shell.User))
}

func uname(_ context.Context, c *Call) error {
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	const release = "5.15.0-simulated"
	answer, ok := map[string]string{
		"": "Linux", "-s": "Linux", "-n": c.Shell.Hostname, "-r": release, "-m": machine,
		"-a": strings.Join([]string{"Linux", c.Shell.Hostname, release, machine, "GNU/Linux"}, " "),
	}[strings.Join(c.Args, " ")]
	if !ok {
		return c.NotModelled("uname " + strings.Join(c.Args, " "))
	}
	return c.println(answer)
}
