package dns

import (
	"context"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// lab is a network in memory, in which each server has the resolv.conf of a node.
type lab struct {
	*WithT
	t       *testing.T
	network *network.Network
	log     *tailbuf.Buffer
	limits  []string
}

func newLab(t *testing.T) *lab {
	noServices := func(netip.AddrPort) (netip.AddrPort, bool) { return netip.AddrPort{}, false }
	return &lab{WithT: NewWithT(t), t: t, network: network.New(noServices), log: tailbuf.New(1 << 16)}
}

func (l *lab) process(address string) *program.Process {
	place := network.Place{IP: netip.MustParseAddr(address)}
	return &program.Process{
		Output: l.log, Dial: network.Resolver{Network: l.network, From: place}.Dial,
		NotModelled: func(sentence string) { l.limits = append(l.limits, sentence) },
		ReadFile: func(name string) ([]byte, error) {
			if name != "/etc/resolv.conf" {
				return nil, fs.ErrNotExist
			}
			return []byte("nameserver " + network.SiteDNS.String()), nil
		},
		Listen: func(port uint16) (net.Listener, error) {
			listener, err := l.network.Listen(place, port)
			if err == nil {
				context.AfterFunc(l.t.Context(), func() { listener.Close() })
			}
			return listener, err
		},
	}
}

func (l *lab) load(corefile string) (*zones, error) {
	return load(l.t.Context(), l.process("10.244.0.2"), "Corefile", []byte(corefile))
}

func (l *lab) start(address, corefile string) {
	p := l.process(address)
	z, err := load(l.t.Context(), p, "Corefile", []byte(corefile))
	l.Expect(err).NotTo(HaveOccurred())
	l.Expect(serve(p, 53, z.byPort[53], z.logErrors)).To(Succeed())
}

// lookUp gives the address or the error.
func (l *lab) lookUp(resolvConf, name string) string {
	from := network.Place{IP: netip.MustParseAddr("10.244.0.9")}
	config := network.ParseResolvConf("nameserver 10.244.0.2\n" + resolvConf)
	ips, err := network.Resolver{Network: l.network, From: from, ResolvConf: config}.Lookup(l.t.Context(), name)
	if err != nil {
		return err.Error()
	}
	return ips[0].String()
}

func TestABadCorefileIsRefusedInCoreDNSsWords(t *testing.T) {
	l := newLab(t)
	for corefile, want := range map[string]string{
		"":                               "Corefile: expected a server block",
		"a {\n cache\n}\na {\n cache\n}": "cannot serve dns://a.:53 - it is already defined",
		".:53 {\n kubernetes cluster.local\n proxy .\n}":        "Corefile:3 - Error during parsing: Unknown directive 'proxy'",
		".:53 {\n kubernetes cluster.local\n cache 0\n}":        "plugin/cache: cache TTL can not be zero or negative",
		".:53 {\n kubernetes cluster.local {\n nonsense\n }\n}": "plugin/kubernetes: Corefile:3 - Error during parsing: unknown property 'nonsense'",
		".:53 {\n forward . 10.1.1.1 {\n nonsense\n }\n}":       "plugin/forward: Corefile:3 - Error during parsing: unknown property 'nonsense'",
		".:53 {\n forward . /etc/passwd\n}":                     `plugin/forward: not an IP address or file "/etc/passwd"`,
	} {
		l.Expect(l.load(corefile)).Error().To(MatchError(ContainSubstring(want)))
	}
	l.Expect(l.limits).To(BeEmpty())
}

func TestLookupsFollowSearchDomainsAndForwarders(t *testing.T) {
	l := newLab(t)
	l.start("10.244.0.3", `. {
		template IN A apps.corp.example {
			answer "{{ .Name }} 5 IN A 10.1.0.80"
		}
		hosts {
			10.1.0.81 git.corp.example
		}
	}`)
	l.start("10.244.0.2", `corp.example:53 {
		forward . 10.244.0.3 {
			prefer_udp
		}
	}
	down.example {
		forward . 10.244.0.4:5353
	}
	loop.example {
		forward . 127.0.0.1
	}
	. {
		forward . /etc/resolv.conf
	}`)
	const wildcard = "search apps.corp.example\n"
	for _, tt := range [][3]string{
		{"", "git.corp.example", "10.1.0.81"},
		{"search corp.example", "git", "10.1.0.81"},
		{wildcard, "git.corp.example", "10.1.0.81"},
		{wildcard + "options ndots:5", "git.corp.example", "10.1.0.80"},
		{wildcard + "options ndots:5", "git.corp.example.", "10.1.0.81"},
		{wildcard + "options ndots:5 ndots:2", "git.corp.example", "10.1.0.81"},
		{"search down.example\noptions ndots:5", "git.corp.example", "10.1.0.81"},
		{"", "elsewhere.example", "no such host"},
		{"", "a.down.example", "server misbehaving"},
		{"", "a.loop.example", "server misbehaving"},
	} {
		l.Expect(l.lookUp(tt[0], tt[1])).To(HaveSuffix(tt[2]), "%q", tt)
	}
	l.Expect(l.log.String()).
		To(ContainSubstring("[ERROR] plugin/errors: 2 a.down.example. A: read udp 10.244.0.4:5353: read: connection refused"))
	l.Expect(l.limits).To(BeEmpty())
}

func TestWhatIsLackingIsReported(t *testing.T) {
	file := filepath.Join(t.TempDir(), "notes")
	NewWithT(t).Expect(os.WriteFile(file, []byte("private words\n"), 0o600)).To(Succeed())
	for stanza, want := range map[string]string{
		"loop":                       "CoreDNS's plugin loop is not modelled",
		"import " + file:             "importing a file into a Corefile is not modelled",
		"forward . tls://10.244.0.3": "forward is not modelled with TLS",
		"forward . 10.244.0.3 {\n source_address 10.244.0.2\n}": "forward is not modelled with TLS",
	} {
		l := newLab(t)
		z, err := l.load("(common) {\n cache 30\n}\n.:53 {\n kubernetes cluster.local\n import common\n" + stanza + "\n}")
		l.Expect(err).NotTo(HaveOccurred())
		l.Expect(z.byPort[53][0].Plugin).To(HaveLen(3), "the snippet's cache, kubernetes, and the handler that denies outside names")
		l.Expect(l.limits).To(ConsistOf(ContainSubstring(want)))
	}
}
