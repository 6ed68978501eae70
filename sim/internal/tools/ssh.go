package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/client/sshclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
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
	// Ansible puts any name in brackets, as scp and sftp need for an IPv6 address.
	name = strings.Trim(name, "[]")
	if host, ok := target.Host(name); ok {
		host.User = cmp.Or(user, host.User)
		return host, nil
	}
	if isCapturedNode(target, name) {
		return format.Host{}, notModelled("the host of the capture's node " + name)
	}
	var names []string
	for _, host := range target.Hosts {
		names = append(names, host.Name)
	}
	return format.Host{}, text.Unknown("host", name, names)
}

// isCapturedNode takes a node's name or address. It is false if the cluster cannot be asked.
func isCapturedNode(target format.Target, name string) bool {
	if target.Kubernetes == nil {
		return false
	}
	config, err := kube.Config(target.Kubernetes.Kubeconfig)
	if err != nil {
		return false
	}
	config.Timeout = 10 * time.Second
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return false
	}
	nodes, err := core.Nodes().List(context.Background(), metav1.ListOptions{LabelSelector: wire.CapturedNode})
	return err == nil && slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == name })
	})
}

// sshFlags are the options that OpenSSH's tools share.
type sshFlags struct {
	options *[]string
	jump    *string
}

// declareSSHFlags ignores those that choose a key, a port, a cipher or how much is printed, since the target says how to reach a host.
func declareSSHFlags(o *shell.Options) sshFlags {
	o.IgnoreValue("-F -c -i")
	o.Ignore("-4 -6 -A -C -q -v")
	return sshFlags{o.List("-o"), o.String("-J", "")}
}

// noSSHFlags is for a tool that has none of OpenSSH's options.
var noSSHFlags = sshFlags{new([]string), new(string)}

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
	o := options("ssh", args)
	flags := declareSSHFlags(o)
	user, forceTerminal, noInput, isSubsystem := o.String("-l", ""), o.Bool("-t"), o.Bool("-n"), o.Bool("-s")
	o.IgnoreValue("-E -e -p")
	o.Ignore("-K -T -X -Y -a -k -x -y")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 {
		return errors.New("usage: ssh [-J JUMP] [user@]host [command]")
	}
	destination := operands[0]
	// Options may also follow the host.
	o.Args = operands[1:]
	command, err := o.Parse()
	if err != nil {
		return err
	}
	if *user != "" && !strings.Contains(destination, "@") {
		destination = *user + "@" + destination
	}
	l, err := flags.login(destination, password)
	if err != nil {
		return err
	}
	l.command, l.terminal, l.input = strings.Join(command, " "), *forceTerminal, !*noInput
	if *isSubsystem {
		return l.subsystem(l.command, os.Stdin)
	}
	return l.run()
}

func sshpass(args []string) error {
	o := options("sshpass", args)
	password, file := o.String("-p", os.Getenv(passwordVariable)), o.String("-f", "")
	o.Ignore("-e")
	o.StopAtOperand()
	command, err := o.Parse()
	if err != nil {
		return err
	}
	if len(command) == 0 {
		return errors.New("usage: sshpass -p PASSWORD | -f FILE | -e ssh [user@]host [command]")
	}
	if *file != "" {
		content, err := os.ReadFile(*file)
		if err != nil {
			return fmt.Errorf("read the password: %w", err)
		}
		*password, _, _ = strings.Cut(string(content), "\n")
	}
	run := map[string]func([]string, string) error{"ssh": ssh, "scp": scp, "sftp": runSFTP, "rsync": rsync}[command[0]]
	if run == nil {
		return notModelled("sshpass " + command[0])
	}
	return run(command[1:], *password)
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
		return fmt.Errorf("open a session on %s: %w", l.host.Name, err)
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

// subsystem joins one of the host's subsystems to the input and to standard output, until the host ends it.
func (l login) subsystem(name string, input io.Reader) error {
	client, err := l.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		return fmt.Errorf("open a session on %s: %w", l.host.Name, err)
	}
	requests, inputErr := session.StdinPipe()
	answers, outputErr := session.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, session.RequestSubsystem(name)); err != nil {
		return fmt.Errorf("start the subsystem %s: %w", name, err)
	}
	go func() {
		_, _ = io.Copy(requests, input) // The host may end the session first.
		requests.Close()
	}()
	_, err = io.Copy(os.Stdout, answers)
	return err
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
