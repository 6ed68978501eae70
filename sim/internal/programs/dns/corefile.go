package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/coredns/caddy"
	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	_ "github.com/coredns/coredns/plugin/cache" // Registers its directive, as do the others.
	_ "github.com/coredns/coredns/plugin/hosts"
	"github.com/coredns/coredns/plugin/kubernetes"
	_ "github.com/coredns/coredns/plugin/rewrite"
	_ "github.com/coredns/coredns/plugin/template"
	"github.com/coredns/coredns/request"
	miekg "github.com/miekg/dns"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

var importLine = regexp.MustCompile(`(?m)^[ \t]*import[ \t]+(\S+).*$`)

// withoutImportedFiles leaves only the imports of snippets. The parser would look for a file on the machine, and not in the pod.
func withoutImportedFiles(corefile string, notModelled func(sentence string)) string {
	return importLine.ReplaceAllStringFunc(corefile, func(line string) string {
		if strings.Contains(corefile, "("+importLine.FindStringSubmatch(line)[1]+")") {
			return line
		}
		notModelled("importing a file into a Corefile is not modelled, and was ignored")
		return ""
	})
}

// zones is a Corefile, ready to be served.
type zones struct {
	upstreams
	path     string
	byPort   map[uint16][]*dnsserver.Config
	clusters []*kubernetes.Kubernetes
}

// load gives each plugin its stanzas, to parse for itself. What the plugins open is closed when ctx ends.
func load(ctx context.Context, p *program.Process, path string, corefile []byte) (*zones, error) {
	blocks, err := caddyfile.Parse(path, strings.NewReader(withoutImportedFiles(string(corefile), p.NotModelled)), dnsserver.Directives)
	if err != nil {
		return nil, err
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf("%s: expected a server block", path)
	}
	z := &zones{upstreams: upstreams{ctx, p, map[string]string{}}, path: path, byPort: map[uint16][]*dnsserver.Config{}}
	for _, block := range blocks {
		for _, key := range block.Keys {
			if err := z.add(strings.TrimPrefix(key, "dns://"), block.Tokens); err != nil {
				return nil, err
			}
		}
	}
	return z, nil
}

// add serves one key of a server block, such as corp.example:53.
func (z *zones) add(key string, stanzas map[string][]caddyfile.Token) error {
	if strings.Contains(key, "://") {
		z.NotModelled("CoreDNS's server for " + key + " is not modelled, and was ignored")
		return nil
	}
	names, writtenPort, err := plugin.SplitHostPort(key)
	if err != nil {
		return err
	}
	port, err := strconv.ParseUint(cmp.Or(writtenPort, "53"), 10, 16)
	if err != nil {
		return fmt.Errorf("read the port of %s: %w", key, err)
	}
	for _, name := range names {
		zone := plugin.Name(name).Normalize()
		if slices.ContainsFunc(z.byPort[uint16(port)], func(other *dnsserver.Config) bool { return other.Zone == zone }) {
			return fmt.Errorf("cannot serve dns://%s:%d - it is already defined", zone, port)
		}
		c := caddy.NewTestController("dns", "")
		c.ServerBlockKeys = []string{zone}
		config := dnsserver.GetConfig(c)
		config.Zone = zone
		for _, directive := range dnsserver.Directives {
			if err := z.setUp(c, directive, stanzas[directive]); err != nil {
				return err
			}
		}
		config.AddPlugin(func(plugin.Handler) plugin.Handler { return plugin.HandlerFunc(deny) })
		z.byPort[uint16(port)] = append(z.byPort[uint16(port)], config)
	}
	return nil
}

// deny stands for an upstream that knows no name, where a Corefile has none.
func deny(_ context.Context, w miekg.ResponseWriter, query *miekg.Msg) (int, error) {
	reply := new(miekg.Msg).SetRcode(query, miekg.RcodeNameError)
	reply.Authoritative = true
	return miekg.RcodeSuccess, w.WriteMsg(reply)
}

func (z *zones) setUp(c *caddy.Controller, directive string, tokens []caddyfile.Token) error {
	if tokens == nil {
		return nil
	}
	c.Dispenser = caddyfile.NewDispenserTokens(z.path, tokens)
	switch directive {
	case "health", "ready":
	case "errors":
		dnsserver.GetConfig(c).AddPlugin(z.logErrors)
	case "cache", "hosts", "rewrite", "template":
		return ownSetUp(c, directive)
	case "kubernetes":
		return z.setUpKubernetes(c)
	case "forward":
		return z.setUpForward(c, tokens)
	default:
		z.NotModelled("CoreDNS's plugin " + directive + " is not modelled, and was ignored")
	}
	return nil
}

func ownSetUp(c *caddy.Controller, directive string) error {
	setUp, err := caddy.DirectiveAction("dns", directive)
	if err != nil {
		return err
	}
	return setUp(c)
}

func (z *zones) setUpKubernetes(c *caddy.Controller) error {
	c.Next()
	k, err := kubernetes.ParseStanza(c)
	if err != nil {
		return plugin.Error("kubernetes", err)
	}
	dnsserver.GetConfig(c).AddPlugin(func(next plugin.Handler) plugin.Handler {
		k.Next = next
		return k
	})
	z.clusters = append(z.clusters, k)
	return nil
}

func (z *zones) setUpForward(c *caddy.Controller, tokens []caddyfile.Token) error {
	if !z.InContainer {
		confined, err := z.confine(z.path, tokens)
		if errors.Is(err, errNotPlain) {
			z.NotModelled("CoreDNS's plugin forward is not modelled with TLS, a host name or a source address, and was ignored")
			return nil
		}
		if err != nil {
			return plugin.Error("forward", err)
		}
		c.Dispenser = caddyfile.NewDispenserTokens(z.path, confined)
	}
	config := dnsserver.GetConfig(c)
	first := len(config.Plugin)
	if err := ownSetUp(c, "forward"); err != nil {
		return err
	}
	for i := first; i < len(config.Plugin); i++ {
		config.Plugin[i] = z.started(config.Plugin[i])
	}
	return nil
}

// logErrors stands in for the errors plugin, which writes to the process's own output.
func (z *zones) logErrors(next plugin.Handler) plugin.Handler {
	return plugin.HandlerFunc(func(ctx context.Context, w miekg.ResponseWriter, query *miekg.Msg) (int, error) {
		code, err := plugin.NextOrFailure("errors", next, ctx, w, query)
		if err != nil {
			state := request.Request{W: w, Req: query}
			fmt.Fprintf(z.Output, "[ERROR] plugin/errors: %d %s %s: %s\n", code, state.Name(), state.Type(), z.explain(err))
		}
		return code, err
	})
}
