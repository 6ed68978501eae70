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
	"strconv"
	"strings"
	"syscall"
	"time"
)

func init() {
	register(map[string]Command{"nc": netcat, "ncat": netcat, "netcat": netcat, "httpd": httpd})
}

func (s Shell) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if s.Dial == nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ENETUNREACH}
	}
	return s.Dial(ctx, network, address)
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
	o.IgnoreValue("-q")
	o.Ignore("-4 -n -N")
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
	conn, err := c.dial(ctx, "tcp", net.JoinHostPort(operands[0], operands[1]))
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
	c.copyStreams(ctx, conn)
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
	c.copyStreams(ctx, conn)
	return nil
}

// replyTimeout is how long nc waits for the other side, once its own input has ended. The virtual network cannot close half a connection.
const replyTimeout = time.Second

// copyStreams joins a connection to the command's streams. However it ends, nc has done its work.
func (c *Call) copyStreams(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	go func() {
		_, _ = io.Copy(conn, c.Stdin)
		_ = conn.SetReadDeadline(time.Now().Add(replyTimeout))
	}()
	_, _ = io.Copy(c.Stdout, conn)
}

// httpd is BusyBox's, which serves a directory.
func httpd(ctx context.Context, c *Call) error {
	o := c.Options()
	foreground, port, home := o.Bool("-f"), o.String("-p", "80"), o.String("-h", ".")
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
