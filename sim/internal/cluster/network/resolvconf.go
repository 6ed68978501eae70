package network

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/miekg/dns"
)

// SiteDNS is the name server that the nodes are installed with. It is outside the cluster, and knows no name.
var SiteDNS = netip.MustParseAddr("10.0.0.53")

func dialSiteDNS(_ context.Context, port uint16) (net.Conn, error) {
	if port != 53 {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	go func() {
		server := dns.Conn{Conn: far}
		defer server.Close()
		for {
			query, err := server.ReadMsg()
			if err != nil {
				return
			}
			reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
			reply.RecursionAvailable = true
			_ = server.WriteMsg(reply) // The next read fails too.
		}
	}()
	return near, nil
}

// ResolvConf is the content of a resolv.conf.
type ResolvConf struct {
	Servers         []netip.Addr
	Search, Options []string
}

// ParseResolvConf skips what it cannot read, as a resolver does.
func ParseResolvConf(content string) (config ResolvConf) {
	for line := range strings.Lines(content) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			if server, err := netip.ParseAddr(words[1]); err == nil {
				config.Servers = append(config.Servers, server)
			}
		case "search":
			config.Search = slices.DeleteFunc(words[1:], func(domain string) bool { return domain == "." })
		case "options":
			config.Options = append(config.Options, words[1:]...)
		}
	}
	return config
}

// Text is the file as a container runtime writes it.
func (c ResolvConf) Text() (content string) {
	if len(c.Search) > 0 {
		content += "search " + strings.Join(c.Search, " ") + "\n"
	}
	for _, server := range c.Servers {
		content += "nameserver " + server.String() + "\n"
	}
	if len(c.Options) > 0 {
		content += "options " + strings.Join(c.Options, " ") + "\n"
	}
	return content
}

func (c ResolvConf) ndots() int {
	for _, option := range slices.Backward(c.Options) {
		if value, isNdots := strings.CutPrefix(option, "ndots:"); isNdots {
			ndots, _ := strconv.Atoi(value) // A resolver reads any other word as 0.
			return ndots
		}
	}
	return 1
}

// candidates are the rooted names that a lookup tries, in order.
func (c ResolvConf) candidates(host string) []string {
	const cluster = ".cluster.local."
	names := (&dns.ClientConfig{Search: c.Search, Ndots: c.ndots()}).NameList(host)
	// A name with the cluster's domain twice cannot exist, and is not worth a query.
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, cluster) && strings.Count(name, cluster) > 1 })
}
