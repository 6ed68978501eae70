package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

func init() {
	register(map[string]Command{"nslookup": nslookup, "dig": dig, "host": dig, "getent": getent})
}

// lookupLimit is how long a resolver waits, with the C library's defaults of 5 s and two attempts.
const lookupLimit = 10 * time.Second

func (s Shell) lookup(ctx context.Context, name string) ([]string, error) {
	if s.LookupHost == nil {
		return nil, &net.DNSError{Err: "no servers could be reached", Name: name}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	return s.LookupHost(ctx, name)
}

func isUnknownName(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}

// nameServer is the first in resolv.conf.
func (c *Call) nameServer() string {
	config, _ := c.ReadFile("/etc/resolv.conf") // Without the file, a resolver asks its own machine.
	for line := range strings.Lines(string(config)) {
		if address, ok := strings.CutPrefix(line, "nameserver"); ok {
			return strings.TrimSpace(address)
		}
	}
	return "127.0.0.1"
}

// query asks one server over TCP, or the machine's resolver if none is named.
func (c *Call) query(ctx context.Context, name, server string) ([]string, error) {
	if server == "" || server == c.nameServer() {
		return c.Shell.lookup(ctx, name)
	}
	asking := c.Shell
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return c.Shell.dial(ctx, "tcp", net.JoinHostPort(server, "53"))
	}}
	asking.LookupHost = resolver.LookupHost
	// The dot keeps the real machine's search domains out of it.
	return asking.lookup(ctx, strings.TrimSuffix(name, ".")+".")
}

const noServers = ";; connection timed out; no servers could be reached"

func nslookup(ctx context.Context, c *Call) error {
	operands := Operands(c.Args)
	for _, option := range c.Args[:len(c.Args)-len(operands)] {
		name, value, _ := strings.Cut(strings.ToLower(option), "=")
		asksForAddress := slices.Contains([]string{"-type", "-query", "-q"}, name) && value == "a"
		if !asksForAddress && name != "-timeout" && name != "-retry" {
			return c.NotModelled("nslookup " + option)
		}
	}
	if len(operands) == 0 {
		return errors.New("usage: nslookup HOST [SERVER]")
	}
	name, server := operands[0], append(operands, "")[1]
	addresses, err := c.query(ctx, name, server)
	if err != nil && !isUnknownName(err) {
		fmt.Fprintln(c.Stdout, noServers)
		return Exit(1)
	}
	fmt.Fprintf(c.Stdout, "Server:\t\t%[1]s\nAddress:\t%[1]s:53\n\n", cmp.Or(server, c.nameServer()))
	if err != nil {
		fmt.Fprintf(c.Stdout, "** server can't find %s: NXDOMAIN\n", name)
		return Exit(1)
	}
	for _, address := range addresses {
		fmt.Fprintf(c.Stdout, "Name:\t%s\nAddress: %s\n", name, address)
	}
	return nil
}

// digOption is +short, or an option that only says how to wait or where to look.
var digOption = regexp.MustCompile(`^\+(short|search|(time|timeout|tries|retry)=\d+)$`)

// dig is also host. Both ask only for addresses.
func dig(ctx context.Context, c *Call) error {
	var name, server string
	for _, arg := range c.Args {
		switch {
		case strings.HasPrefix(arg, "@"):
			server = arg[1:]
		case digOption.MatchString(arg) || strings.EqualFold(arg, "A"):
		case name == "" && !strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "+"):
			name = arg
		default:
			return c.Unknown(arg)
		}
	}
	addresses, err := c.query(ctx, name, server)
	if err != nil && !isUnknownName(err) {
		const statusNoReply = 9
		fmt.Fprintln(c.Stdout, noServers)
		return Exit(statusNoReply)
	}
	prefix := strings.TrimSuffix(name, ".") + ".\t5\tIN\tA\t"
	switch {
	case path.Base(c.Name) == "host" && err != nil:
		fmt.Fprintf(c.Stdout, "Host %s not found: 3(NXDOMAIN)\n", name)
		return Exit(1)
	case path.Base(c.Name) == "host":
		prefix = name + " has address "
	case slices.Contains(c.Args, "+short"):
		prefix = ""
	case err != nil:
		fmt.Fprintln(c.Stdout, ";; ->>HEADER<<- opcode: QUERY, status: NXDOMAIN")
	default:
		fmt.Fprint(c.Stdout, ";; ->>HEADER<<- opcode: QUERY, status: NOERROR\n\n;; ANSWER SECTION:\n")
	}
	for _, address := range addresses {
		fmt.Fprintln(c.Stdout, prefix+address)
	}
	return nil
}

func getent(ctx context.Context, c *Call) error {
	if len(c.Args) != 2 || c.Args[0] != "hosts" {
		return c.NotModelled("getent for anything but one host")
	}
	addresses, err := c.Shell.lookup(ctx, c.Args[1])
	if err != nil {
		return Exit(2)
	}
	for _, address := range addresses {
		fmt.Fprintf(c.Stdout, "%-15s %s\n", address, c.Args[1])
	}
	return nil
}
