package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func init() {
	register(map[string]Command{
		"nslookup": nslookup, "dig": dig, "host": dig, "getent": getent, "nc": netcat, "ncat": netcat, "netcat": netcat, "httpd": httpd,
	})
}

func (s Shell) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if s.Dial == nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ENETUNREACH}
	}
	return s.Dial(ctx, network, address)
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
	lines, _ := c.lines([]string{"/etc/resolv.conf"}) // Without the file, a resolver asks its own machine.
	for _, line := range lines {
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
		if slices.Contains([]string{"-type", "-query", "-q"}, name) && value != "a" {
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

// dig is also host. Both ask only for addresses.
func dig(ctx context.Context, c *Call) error {
	var name, server string
	for _, arg := range c.Args {
		switch {
		case strings.HasPrefix(arg, "@"):
			server = arg[1:]
		case strings.HasPrefix(arg, "+") || strings.EqualFold(arg, "A"):
		case name == "" && !strings.HasPrefix(arg, "-"):
			name = arg
		default:
			return c.NotModelled(path.Base(c.Name) + " " + arg)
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
	if len(c.Args) != 2 || !strings.Contains(c.Args[0], "hosts") {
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

func (c *Call) listen(ctx context.Context, port string) (net.Listener, error) {
	number, err := strconv.ParseUint(port[strings.LastIndex(port, ":")+1:], 10, 16)
	if err != nil {
		return nil, fmt.Errorf("bad port '%s'", port)
	}
	if c.Shell.Listen == nil {
		return nil, c.NotModelled("listening on a port")
	}
	l, err := c.Shell.Listen(uint16(number))
	if err == nil {
		context.AfterFunc(ctx, func() { l.Close() })
	}
	return l, err
}

func netcat(ctx context.Context, c *Call) error {
	o := c.Options()
	listen, scan, verbose := o.Bool("-l"), o.Bool("-z"), o.Bool("-v")
	port, wait := o.String("-p", ""), o.String("-w", "0")
	o.List("-q")
	o.Ignore("-4 -n -N")
	o.Lacks("-6 -U -c -e -i -k -s -u -x")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	limit, err := seconds(*wait)
	if err != nil {
		return err
	}
	var cancel context.CancelFunc
	if limit > 0 {
		ctx, cancel = context.WithTimeout(ctx, limit)
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	defer cancel()
	if *listen {
		return c.answerOnce(ctx, cmp.Or(*port, strings.Join(operands, ":")))
	}
	if len(operands) != 2 {
		return errors.New("usage: nc [-zv] [-w SECONDS] HOST PORT")
	}
	conn, err := c.Shell.dial(ctx, "tcp", net.JoinHostPort(operands[0], operands[1]))
	if err != nil && *verbose {
		return c.Fail(1, "connect to %s port %s (tcp) failed: %v", operands[0], operands[1], err)
	}
	if err != nil {
		return Exit(1)
	}
	if *verbose {
		fmt.Fprintf(c.Stderr, "Connection to %s %s port [tcp/*] succeeded!\n", operands[0], operands[1])
	}
	if *scan {
		return conn.Close()
	}
	c.converse(ctx, conn)
	return nil
}

func (c *Call) answerOnce(ctx context.Context, port string) error {
	l, err := c.listen(ctx, port)
	if err != nil {
		return err
	}
	conn, err := l.Accept()
	l.Close()
	if err != nil {
		return err
	}
	c.converse(ctx, conn)
	return nil
}

// lastWords is how long nc waits for the other side, once its own input has ended. The virtual network cannot close half a connection.
const lastWords = time.Second

// converse joins a connection to the command's streams. However it ends, nc has done its work.
func (c *Call) converse(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	go func() {
		_, _ = io.Copy(conn, c.Stdin)
		_ = conn.SetReadDeadline(time.Now().Add(lastWords))
	}()
	_, _ = io.Copy(c.Stdout, conn)
}

// httpd is BusyBox's, which serves a directory.
func httpd(ctx context.Context, c *Call) error {
	o := c.Options()
	foreground, port, home := o.Bool("-f"), o.String("-p", "80"), o.String("-h", ".")
	o.Ignore("-v")
	o.Lacks("-c -d -e -i -m -r -u")
	if _, err := o.Parse(); err != nil {
		return err
	}
	l, err := c.listen(ctx, *port)
	if err != nil {
		return err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Join(c.Shell.Abs(*home), path.Clean("/"+r.URL.Path))
		if c.Shell.isDir(name) {
			name = path.Join(name, "index.html")
		}
		data, err := c.Shell.Files.ReadFile(name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(data) // The client may have gone.
	})}
	context.AfterFunc(ctx, func() { server.Close() })
	if *foreground {
		return server.Serve(l)
	}
	go server.Serve(l) //nolint:errcheck // It serves until the container ends.
	return nil
}
