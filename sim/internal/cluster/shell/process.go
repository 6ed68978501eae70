package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func init() {
	nothing := func(context.Context, *Call) error { return nil }
	register(map[string]Command{
		"sleep": sleep, "timeout": timeout, "env": env, "printenv": printenv, "xargs": xargs, "which": which, "expr": expr,
		"nohup": wrapper, "nice": wrapper, "setsid": wrapper, "stdbuf": wrapper, "busybox": wrapper,
		"hostname": hostname, "id": id, "uname": uname, "date": date,
		"whoami": func(_ context.Context, c *Call) error { return c.println(c.Shell.User) },
		"sync":   nothing, "clear": nothing, "umask": nothing, "logger": nothing,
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
	o.List("-s -k --signal --kill-after")
	o.Ignore("-v --foreground")
	o.Lacks("--preserve-status")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) < 2 {
		return errors.New("usage: timeout DURATION COMMAND")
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

// wrapper runs a command with a setting that means nothing here.
func wrapper(ctx context.Context, c *Call) error {
	args := c.Args
	if len(args) > 1 && args[0] == "-n" {
		args = args[2:]
	}
	return c.Exec(ctx, Operands(args))
}

func env(ctx context.Context, c *Call) error {
	o := c.Options()
	empty, unset := o.Bool("-i --ignore-environment"), o.List("-u --unset")
	o.Lacks("-0 -C -S --chdir")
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

func printenv(_ context.Context, c *Call) error {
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

func xargs(ctx context.Context, c *Call) error {
	o := c.Options()
	size, marker := o.Int("-n --max-args", 0), o.String("-I", "")
	skipEmpty, nul := o.Bool("-r --no-run-if-empty"), o.Bool("-0 --null")
	o.List("-P --max-procs")
	o.Ignore("-t")
	o.Lacks("-E -L -a -d -i -l -p -s --delimiter --replace")
	o.StopAtOperand()
	command, err := o.Parse()
	if err != nil {
		return err
	}
	if len(command) == 0 {
		command = []string{"echo"}
	}
	data, err := c.ReadFile("-")
	if err != nil {
		return err
	}
	items := strings.Fields(string(data))
	switch {
	case *nul:
		items = strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
	case *marker != "":
		items = strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	default:
		for i, item := range items {
			items[i] = strings.Trim(item, `"'`)
		}
	}
	var commands [][]string
	switch {
	case *marker != "":
		for _, item := range items {
			commands = append(commands, replaceIn(command, *marker, strings.TrimSpace(item)))
		}
	case len(items) > 0:
		for batch := range slices.Chunk(items, cmp.Or(max(*size, 0), len(items))) {
			commands = append(commands, slices.Concat(command, batch))
		}
	case !*skipEmpty:
		commands = [][]string{command}
	}
	const statusSomeFailed = 123
	var status Exit
	for _, argv := range commands {
		if c.Exec(ctx, argv) != 0 {
			status = statusSomeFailed
		}
	}
	return status
}

// which also stands in for type and command -v.
func which(_ context.Context, c *Call) error {
	return c.each(Operands(c.Args), func(name string) error {
		found := name
		if !interp.IsBuiltin(name) {
			if !c.Shell.Has(name) {
				return Exit(1)
			}
			found = cmp.Or(c.Shell.scriptPath(name), c.Shell.stubPath(name), "/usr/bin/"+path.Base(name))
		}
		if c.Args[0] == "--describe" {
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

// expr has the arithmetic and the comparisons of whole numbers.
func expr(ctx context.Context, c *Call) error {
	source := strings.ReplaceAll(strings.Join(c.Args, " "), " = ", " == ")
	_, err := syntax.NewParser().Arithmetic(strings.NewReader(source))
	if err != nil || strings.Trim(source, "0123456789 +-*/%()<>=!") != "" {
		return c.NotModelled("expr on text")
	}
	return c.interpret(ctx, "n=$(("+source+")); echo $n; [ $n != 0 ]", "expr", nil)
}

func hostname(ctx context.Context, c *Call) error {
	o := c.Options()
	address := o.Bool("-i -I --ip-address --all-ip-addresses")
	o.Ignore("-f -s --fqdn --short")
	o.Lacks("-A -F -a -d")
	operands, err := o.Parse()
	switch {
	case err != nil:
		return err
	case len(operands) > 0:
		return c.NotModelled("changing the host's name")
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
	if _, err := o.Parse(); err != nil {
		return err
	}
	switch {
	case *named:
		return c.println(c.Shell.User)
	case *one:
		return c.println(strconv.Itoa(c.Shell.userID()))
	}
	return c.println(fmt.Sprintf("uid=%[1]d(%[2]s) gid=%[1]d(%[2]s) groups=%[1]d(%[2]s)", c.Shell.userID(), c.Shell.User))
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
