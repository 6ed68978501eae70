package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/internal/client/sshclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const passwordVariable = "SSHPASS"

// findHost knows only the target's hosts, so nothing else is ever dialled.
func findHost(name string) (format.Host, error) {
	path := os.Getenv("RELAPSE_TARGET")
	if path == "" {
		return format.Host{}, errors.New("RELAPSE_TARGET is not set: this command works only inside a run")
	}
	target, err := format.LoadTarget(path)
	if err != nil {
		return format.Host{}, err
	}
	if host, ok := target.Host(name); ok {
		return host, nil
	}
	var names []string
	for _, host := range target.Hosts {
		names = append(names, host.Name)
	}
	return format.Host{}, text.Unknown("host", name, names)
}

// ssh takes OpenSSH's command line, and ignores the options that have no meaning here.
func ssh(args []string, password string) error {
	flags := pflag.NewFlagSet("ssh", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	for _, letter := range strings.Split("oiFpcEe", "") {
		flags.StringArrayP("ignored-"+letter, letter, nil, "ignored")
	}
	for _, letter := range strings.Split("46AaCqTvXx", "") {
		flags.CountP("ignored-"+letter, letter, "ignored")
	}
	user := flags.StringP("login", "l", "", "the user to log in as")
	forceTerminal := flags.CountP("tty", "t", "ask for a terminal")
	noInput := flags.BoolP("no-stdin", "n", false, "do not read standard input")
	if err := flags.Parse(args); err != nil {
		return err
	} else if flags.NArg() == 0 {
		return errors.New("usage: ssh [user@]host [command]")
	}
	name := flags.Arg(0)
	if login, rest, ok := strings.Cut(name, "@"); ok {
		*user, name = login, rest
	}
	// Options may also follow the host.
	if err := flags.Parse(flags.Args()[1:]); err != nil {
		return err
	}
	host, err := findHost(name)
	if err != nil {
		return err
	}
	host.User = cmp.Or(*user, host.User)
	return login{host: host, password: password, command: strings.Join(flags.Args(), " "), terminal: *forceTerminal > 0, input: !*noInput}.run()
}

func sshpass(args []string) error {
	flags := pflag.NewFlagSet("sshpass", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	password := flags.StringP("password", "p", os.Getenv(passwordVariable), "the password")
	flags.BoolP("env", "e", false, "take the password from "+passwordVariable)
	if err := flags.Parse(args); err != nil {
		return err
	} else if flags.Arg(0) != "ssh" {
		return errors.New("usage: sshpass -p PASSWORD | -e ssh [user@]host [command]")
	}
	return ssh(flags.Args()[1:], *password)
}

// login is one SSH session.
type login struct {
	host              format.Host
	password, command string
	terminal, input   bool
	// stdout and stderr are this process's by default.
	stdout, stderr io.Writer
}

func (l login) run() error {
	client, err := sshclient.Dial(context.Background(), l.host, gossh.PasswordCallback(l.askPassword))
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	session.Stdout, session.Stderr = cmp.Or[io.Writer](l.stdout, os.Stdout), cmp.Or[io.Writer](l.stderr, os.Stderr)
	if l.input {
		session.Stdin = os.Stdin
	}
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) && (l.command == "" || l.terminal) {
		width, height, _ := term.GetSize(fd)
		if err := session.RequestPty(os.Getenv("TERM"), height, width, nil); err != nil {
			return err
		}
		cooked, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		defer term.Restore(fd, cooked) //nolint:errcheck // The terminal has gone if this fails.
	}
	if l.command != "" {
		return session.Run(l.command)
	}
	if err := session.Shell(); err != nil {
		return err
	}
	return session.Wait()
}

func (l login) askPassword() (string, error) {
	if l.password != "" {
		return l.password, nil
	}
	fd := int(os.Stdin.Fd())
	if !term.IsTerminal(fd) {
		return "", fmt.Errorf("%s wants a password: use sshpass, or set %s", l.host.Name, passwordVariable)
	}
	fmt.Fprintf(os.Stderr, "%s@%s's password: ", l.host.User, l.host.Name)
	defer fmt.Fprintln(os.Stderr)
	password, err := term.ReadPassword(fd)
	return string(password), err
}
