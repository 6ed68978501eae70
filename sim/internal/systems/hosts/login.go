package hosts

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// loginShell runs a command line, or reads commands if there is none.
func loginShell(line ...string) []string {
	if strings.Join(line, "") == "" {
		return []string{"bash"}
	}
	return []string{"bash", "-c", strings.Join(line, " ")}
}

// sudo asks for no password, and has the policy env_reset.
func sudo(ctx context.Context, c *Call) error {
	o := c.Options()
	user, keepVariables := o.String("-u --user", shell.Root.User), o.Bool("-E --preserve-env")
	asLogin, inShell, onlyCredentials := o.Bool("-i --login"), o.Bool("-s --shell"), o.Bool("-k -v")
	o.IgnoreValue("-p --prompt")
	o.Ignore("-H -S -n --non-interactive")
	o.StopAtOperand()
	command, err := o.Parse()
	if err != nil {
		return err
	}
	caller := c.User()
	c.Shell.Become(*user, *keepVariables)
	c.Shell.Env = append(c.Shell.Env, "SUDO_USER="+caller)
	if *asLogin {
		c.Shell.Dir = c.Host.makeHome(*user)
	}
	switch {
	case len(command) > 0 && strings.Contains(command[0], "="):
		return c.Exec(ctx, append([]string{"env"}, command...))
	case len(command) > 0:
		return c.Exec(ctx, command)
	case *asLogin || *inShell:
		return c.Exec(ctx, loginShell())
	case *onlyCredentials:
		return nil
	}
	return errors.New("usage: sudo [-u USER] [-i | -s] [COMMAND]")
}

func su(ctx context.Context, c *Call) error {
	o := c.Options()
	line, asLogin := o.String("-c --command", ""), o.Bool("-l --login")
	o.IgnoreValue("-s --shell")
	o.Ignore("-m -p")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if c.User() != shell.Root.User {
		return errors.New("Authentication failure") //nolint:staticcheck // su's words.
	}
	user := shell.Root.User
	for _, operand := range operands {
		if operand == "-" {
			*asLogin = true
		} else {
			user = operand
		}
	}
	c.Shell.Become(user, !*asLogin)
	if *asLogin {
		c.Shell.Dir = c.Host.makeHome(user)
	}
	return c.Exec(ctx, loginShell(*line))
}

// hop is ssh from one host to another, by password.
func hop(ctx context.Context, c *Call) error { return c.hop(ctx, c.ReadPassword) }

func sshpass(ctx context.Context, c *Call) error {
	o := c.Options()
	password := o.String("-p", c.Shell.Getenv("SSHPASS"))
	o.Ignore("-e")
	o.StopAtOperand()
	command, err := o.Parse()
	if err != nil {
		return err
	}
	if len(command) == 0 || command[0] != "ssh" {
		return c.NotModelled("sshpass for anything but ssh")
	}
	c.Args = command[1:]
	return c.hop(ctx, func(string) (string, error) { return *password, nil })
}

// redirectingOption is an option of ssh that changes where it logs in, as whom, or what it runs.
var redirectingOption = regexp.MustCompile(`(?i)^(Hostname|Port|User|Proxy\w+|\w+Forward|RemoteCommand)\b`)

func (c *Call) hop(ctx context.Context, askPassword func(prompt string) (string, error)) error {
	const statusFailed = 255
	o := c.Options()
	user := o.String("-l", c.User())
	port, options, noInput := o.String("-p", "22"), o.List("-o"), o.Bool("-n")
	o.IgnoreValue("-i")
	o.Ignore("-4 -A -C -T -q -t")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 {
		return errors.New("usage: ssh [user@]host [command]")
	}
	if *port != "22" {
		return c.Unknown("-p " + *port)
	}
	if at := slices.IndexFunc(*options, redirectingOption.MatchString); at >= 0 {
		return c.Unknown("-o " + (*options)[at])
	}
	name := operands[0]
	if login, rest, named := strings.Cut(name, "@"); named {
		*user, name = login, rest
	}
	host, ok := c.Host.resolve(name)
	if !ok {
		return c.Fail(statusFailed, "Could not resolve hostname %s: Name or service not known", name)
	}
	if host.Down != nil && host.Down() {
		return c.Fail(statusFailed, "connect to host %s port 22: No route to host", name)
	}
	password, err := askPassword(*user + "@" + name + "'s password: ")
	if err != nil || password != host.Password {
		fmt.Fprintf(c.Stderr, "%s@%s: Permission denied (publickey,password).\n", *user, name)
		return Exit(statusFailed)
	}
	c.Shell = host.newSession(c.session.login).shell(*user)
	if *noInput {
		c.Stdin = strings.NewReader("")
	}
	return c.Exec(ctx, loginShell(operands[1:]...))
}
