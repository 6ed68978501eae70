package hosts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// shell runs a command line, or reads commands if there is none, as a user of a host.
func (c *Call) shell(ctx context.Context, host *Host, user string, line []string) error {
	s := *c.session
	s.host, s.user, s.stdout, s.stderr = host, user, c.Stdout, c.Stderr
	if s.dir = ""; len(line) == 0 {
		return Exit(s.interact(ctx))
	}
	if host == c.Host {
		s.dir = c.dir
	}
	return Exit(s.script(ctx, strings.Join(line, " "), c.Stdin))
}

func operands(args []string) []string {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[1:]
	}
	return args
}

func sudo(ctx context.Context, c *Call) error {
	args, user := operands(c.Args), "root"
	if flags := len(c.Args) - len(args); flags > 0 && c.Args[flags-1] == "-u" && len(args) > 0 {
		args, user = operands(args[1:]), args[0]
	}
	if len(args) == 0 || args[0] == "su" && !slices.Contains(args, "-c") {
		return c.shell(ctx, c.Host, user, nil)
	}
	call, s := *c, *c.session
	s.user, call.session = user, &s
	return call.run(ctx, args)
}

func bash(ctx context.Context, c *Call) error {
	var line []string
	if i := slices.IndexFunc(c.Args, func(arg string) bool { return arg == "-c" || arg == "-lc" }); i >= 0 && i+1 < len(c.Args) {
		line = c.Args[i+1 : i+2]
	} else if files := operands(c.Args); len(files) > 0 {
		script, err := c.ReadFile(files[0])
		if err != nil {
			return err
		}
		line = []string{string(script)}
	}
	return c.shell(ctx, c.Host, c.session.user, line)
}

// hop is ssh from one host to another, by password.
func hop(ctx context.Context, c *Call) error {
	args := c.Args
	for len(args) > 1 && args[0] == "-o" {
		args = args[2:]
	}
	if args = operands(args); len(args) == 0 {
		return errors.New("usage: ssh [user@]host [command]")
	}
	user, name, named := strings.Cut(args[0], "@")
	if !named {
		user, name = c.session.user, args[0]
	}
	host, ok := c.Host.fleet.Find(name)
	if !ok {
		return fmt.Errorf("Could not resolve hostname %s: Name or service not known", name) //nolint:staticcheck // OpenSSH's words.
	}
	if password, err := c.session.input.password(user + "@" + name + "'s password: "); err != nil || password != host.Password {
		fmt.Fprintf(c.Stderr, "%s@%s: Permission denied (publickey,password).\n", user, name)
		return Exit(255)
	}
	return c.shell(ctx, host, user, args[1:])
}
