package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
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

func loadTarget() (format.Target, error) {
	path := os.Getenv("RELAPSE_TARGET")
	if path == "" {
		return format.Target{}, errors.New("RELAPSE_TARGET is not set: this command works only inside a run")
	}
	return format.LoadTarget(path)
}

// findHost takes [USER@]HOST. It knows only the target's hosts, so nothing else is ever dialled.
func findHost(destination string) (format.Host, error) {
	target, err := loadTarget()
	if err != nil {
		return format.Host{}, err
	}
	at := strings.LastIndex(destination, "@")
	user, name := destination[:max(at, 0)], destination[at+1:]
	if host, ok := target.Host(name); ok {
		host.User = cmp.Or(user, host.User)
		return host, nil
	}
	var names []string
	for _, host := range target.Hosts {
		names = append(names, host.Name)
	}
	return format.Host{}, text.Unknown("host", name, names)
}

// sshFlags are the options that OpenSSH's tools share.
type sshFlags struct {
	*pflag.FlagSet
	options *[]string
	jump    *string
}

// newSSHFlags ignores these letters, which have no meaning here.
func newSSHFlags(name, ignoredValues, ignoredSwitches string) sshFlags {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for _, letter := range strings.Split(ignoredValues, "") {
		flags.StringArrayP("ignored-"+letter, letter, nil, "ignored")
	}
	for _, letter := range strings.Split(ignoredSwitches, "") {
		flags.CountP("ignored-"+letter, letter, "ignored")
	}
	return sshFlags{flags, flags.StringArrayP("option", "o", nil, "an option"), flags.StringP("jump", "J", "", "hosts to go through")}
}

// parse reports a flag that was not declared as not modelled.
func parse(flags *pflag.FlagSet, args []string) error {
	err := flags.Parse(args)
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	dashes := "--"[:min(len(unknown.GetSpecifiedName()), 2)]
	return notModelled(flags.Name() + " " + dashes + unknown.GetSpecifiedName())
}

func (f sshFlags) option(name string) string {
	for _, option := range *f.options {
		key, value, _ := strings.Cut(strings.Replace(option, "=", " ", 1), " ")
		if strings.EqualFold(key, name) {
			return strings.Trim(value, ` "`)
		}
	}
	return ""
}

// login says how to reach [USER@]HOST with these options.
func (f sshFlags) login(destination, password string) (login, error) {
	host, err := findHost(destination)
	if err != nil {
		return login{}, err
	}
	if !strings.Contains(destination, "@") {
		host.User = cmp.Or(f.option("User"), host.User)
	}
	l := login{host: host, password: password}
	jumps := cmp.Or(*f.jump, f.option("ProxyJump"))
	if jumps == "" || jumps == "none" {
		return l, nil
	}
	for jump := range strings.SplitSeq(jumps, ",") {
		name, _, _ := strings.Cut(jump, ":")
		through, err := findHost(name)
		if err != nil {
			return login{}, fmt.Errorf("jump: %w", err)
		}
		l.jumps = append(l.jumps, through)
	}
	return l, nil
}

// ssh takes OpenSSH's command line.
func ssh(args []string, password string) error {
	flags := newSSHFlags("ssh", "iFpcEe", "46AaCKkqTvXxYy")
	flags.SetInterspersed(false)
	user := flags.StringP("login", "l", "", "the user to log in as")
	forceTerminal := flags.CountP("tty", "t", "ask for a terminal")
	noInput := flags.BoolP("no-stdin", "n", false, "do not read standard input")
	if err := parse(flags.FlagSet, args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		return errors.New("usage: ssh [-J JUMP] [user@]host [command]")
	}
	destination := flags.Arg(0)
	// Options may also follow the host.
	if err := parse(flags.FlagSet, flags.Args()[1:]); err != nil {
		return err
	}
	if *user != "" && !strings.Contains(destination, "@") {
		destination = *user + "@" + destination
	}
	l, err := flags.login(destination, password)
	if err != nil {
		return err
	}
	l.command, l.terminal, l.input = strings.Join(flags.Args(), " "), *forceTerminal > 0, !*noInput
	return l.run()
}

func sshpass(args []string) error {
	flags := pflag.NewFlagSet("sshpass", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	password := flags.StringP("password", "p", os.Getenv(passwordVariable), "the password")
	file := flags.StringP("file", "f", "", "take the password from a file's first line")
	flags.BoolP("env", "e", false, "take the password from "+passwordVariable)
	if err := parse(flags, args); err != nil {
		return err
	}
	if *file != "" {
		content, err := os.ReadFile(*file)
		if err != nil {
			return err
		}
		*password, _, _ = strings.Cut(string(content), "\n")
	}
	run := map[string]func([]string, string) error{"ssh": ssh, "scp": scp, "sftp": sftpBatch, "rsync": rsync}[flags.Arg(0)]
	if run == nil {
		return errors.New("usage: sshpass -p PASSWORD | -f FILE | -e ssh [user@]host [command]")
	}
	return run(flags.Args()[1:], *password)
}

// login is one SSH session.
type login struct {
	host format.Host
	// jumps are the hosts that it goes through.
	jumps             []format.Host
	password, command string
	terminal, input   bool
	// stdout and stderr are this process's by default.
	stdout, stderr io.Writer
}

// connect leaves the connections to jump hosts to end with the process.
func (l login) connect() (*gossh.Client, error) {
	var client *gossh.Client
	var dialer sshclient.Dialer = &net.Dialer{}
	for _, host := range append(l.jumps, l.host) {
		var err error
		ask := func() (string, error) { return askPassword(host, l.password) }
		client, err = sshclient.DialThrough(context.Background(), dialer, host, gossh.PasswordCallback(ask))
		if err != nil {
			return nil, err
		}
		dialer = client
	}
	return client, nil
}

func (l login) run() error {
	client, err := l.connect()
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
	fd := int(os.Stdin.Fd())
	if term.IsTerminal(fd) && (l.command == "" || l.terminal) {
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

func askPassword(host format.Host, given string) (string, error) {
	if given != "" {
		return given, nil
	}
	fd := int(os.Stdin.Fd())
	if !term.IsTerminal(fd) {
		return "", fmt.Errorf("%s wants a password: use sshpass, or set %s", host.Name, passwordVariable)
	}
	fmt.Fprintf(os.Stderr, "%s@%s's password: ", host.User, host.Name)
	defer fmt.Fprintln(os.Stderr)
	password, err := term.ReadPassword(fd)
	return string(password), err
}
