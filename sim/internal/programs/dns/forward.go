package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/forward"
	miekg "github.com/miekg/dns"
	"golang.org/x/time/rate"

	"github.com/relapse-harness/relapse/internal/plumbing/relay"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// The forward plugin opens real sockets. On a simulated node, each of its upstreams is therefore replaced by a port on
// loopback that leads into the pod's network.

// mostForwarded is how many connections an upstream takes in a second. The plugin keeps its connections, so only a forwarding
// loop gets there, which would otherwise take all the platform's sockets.
const mostForwarded = 200

// dialTimeout is longer than the plugin waits for an answer, so that a query that is dropped times out there.
const dialTimeout = 3 * time.Second

// plainOptions neither name a file or an address of this machine, nor choose another transport.
var plainOptions = strings.Fields(`except max_fails max_connect_attempts health_check force_tcp prefer_udp expire max_age max_idle_conns
	read_timeout policy max_concurrent next next_on_nodata failfast_all_unhealthy_upstreams failover`)

// transportOptions are the plugin's other options.
var transportOptions = strings.Fields("tls tls_servername doh_method resolver source_address")

var errNotPlain = errors.New("it is not plain DNS to an address")

// upstreams are one server's ways out.
type upstreams struct {
	ctx context.Context
	*program.Process
	// behind has the address that each port on loopback stands for. It is complete before the server starts.
	behind map[string]string
}

// confine rewrites the stanzas of forward.
func (u *upstreams) confine(path string, tokens []caddyfile.Token) (confined []caddyfile.Token, _ error) {
	// The lines are numbered anew, since a stanza may gain some.
	addLine := func(words ...string) {
		line := len(confined)
		for _, word := range words {
			confined = append(confined, caddyfile.Token{File: path, Line: line, Text: word})
		}
	}
	for d := caddyfile.NewDispenserTokens(path, tokens); d.Next(); {
		arguments := d.RemainingArgs()
		if len(arguments) < 2 {
			return nil, d.ArgErr()
		}
		ports, err := u.open(arguments[1:])
		if err != nil {
			return nil, err
		}
		addLine(slices.Concat([]string{"forward", arguments[0]}, ports, []string{"{"})...)
		// It takes precedence over prefer_udp. The ports carry only streams.
		addLine("force_tcp")
		for d.NextBlock() {
			option := d.Val()
			if slices.Contains(transportOptions, option) {
				return nil, errNotPlain
			}
			if !slices.Contains(plainOptions, option) {
				return nil, d.Errf("unknown property '%s'", option)
			}
			addLine(append([]string{option}, d.RemainingArgs()...)...)
		}
		addLine("}")
	}
	return confined, nil
}

// open returns a port on loopback for each address that the words name.
func (u *upstreams) open(words []string) (ports []string, _ error) {
	for _, word := range words {
		addresses, err := u.addresses(strings.TrimPrefix(word, "dns://"))
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return nil, fmt.Errorf("open a way to %s: %w", address, err)
			}
			context.AfterFunc(u.ctx, func() { l.Close() })
			u.behind[l.Addr().String()] = address
			go u.relay(l, address)
			ports = append(ports, l.Addr().String())
		}
	}
	return ports, nil
}

// addresses reads an address, or the name servers of one of the pod's files.
func (u *upstreams) addresses(word string) (addresses []string, _ error) {
	if _, err := netip.ParseAddrPort(word); err == nil {
		return []string{word}, nil
	}
	if _, err := netip.ParseAddr(word); err == nil {
		return []string{net.JoinHostPort(word, "53")}, nil
	}
	if !strings.HasPrefix(word, "/") {
		return nil, errNotPlain
	}
	content, err := u.ReadFile(word)
	if err != nil {
		return nil, fmt.Errorf("not an IP address or file %q: %w", word, err)
	}
	config, err := miekg.ClientConfigFromReader(strings.NewReader(string(content)))
	if err != nil || len(config.Servers) == 0 {
		return nil, errors.New("no nameservers found")
	}
	for _, server := range config.Servers {
		addresses = append(addresses, net.JoinHostPort(server, "53"))
	}
	return addresses, nil
}

func (u *upstreams) relay(l net.Listener, address string) {
	budget := rate.NewLimiter(mostForwarded, mostForwarded)
	relay.Serve(l, func(net.Conn) (net.Conn, error) {
		if !budget.Allow() {
			return nil, errors.New("too many new connections")
		}
		ctx, cancel := context.WithTimeout(u.ctx, dialTimeout)
		defer cancel()
		return u.Dial(ctx, "udp", address)
	})
}

// started wraps a plugin so that its health checks run for as long as the server.
func (u *upstreams) started(link plugin.Plugin) plugin.Plugin {
	return func(next plugin.Handler) plugin.Handler {
		handler := link(next)
		if forwarder, ok := handler.(*forward.Forward); ok {
			// Neither can fail.
			_ = forwarder.OnStartup()
			context.AfterFunc(u.ctx, func() { _ = forwarder.OnShutdown() })
		}
		return handler
	}
}

// explain words a failure to get an answer as it would be without the ports on loopback.
func (u *upstreams) explain(err error) string {
	failure, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case !isNetwork || failure.Addr == nil || u.behind[failure.Addr.String()] == "":
		return err.Error()
	case failure.Timeout():
		return "read udp " + u.behind[failure.Addr.String()] + ": i/o timeout"
	}
	return "read udp " + u.behind[failure.Addr.String()] + ": read: connection refused"
}
