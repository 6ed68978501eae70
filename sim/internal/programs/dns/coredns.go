// Package dns runs CoreDNS's own server and its kubernetes, hosts and cache plugins as a pod's program.
// It chains the plugins itself, because CoreDNS's main keeps readiness and listeners in globals.
package dns

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	_ "github.com/coredns/coredns/plugin/cache" // Registers its directive.
	_ "github.com/coredns/coredns/plugin/hosts" // So does this.
	"github.com/coredns/coredns/plugin/kubernetes"
	miekg "github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Image is CoreDNS.
var Image = program.Image{Name: "coredns", Tags: []string{"1.14.7"}, Main: run}

func run(ctx context.Context, p *program.Process) error {
	flags := p.Flags("coredns")
	path := flags.String("conf", "Corefile", "the Corefile to load")
	if err := flags.Parse(p.Args); err != nil {
		return err
	}
	corefile, err := p.ReadFile(*path)
	if err != nil {
		return err
	}
	config, k, err := load(*path, corefile, p.NotModelled)
	if err != nil {
		return err
	}
	config.Plugin = append([]plugin.Plugin{countQueries(ctx, p)}, config.Plugin...)
	k.ClientConfig = podConfig{config: p.Kube}
	if _, _, err := k.InitKubeCache(ctx); err != nil {
		return err
	}
	go k.APIConn.Run()
	defer k.APIConn.Stop() //nolint:errcheck // It fails only when called twice.
	server, err := dnsserver.NewServer("dns://:53", []*dnsserver.Config{config})
	if err != nil {
		return err
	}
	l, err := p.Listen(53)
	if err != nil {
		return err
	}
	go server.Serve(l) //nolint:errcheck // It ends when the container's sockets close.
	if p.ListenPacket != nil {
		packets, err := p.ListenPacket(53)
		if err != nil {
			return err
		}
		go server.ServePacket(packets) //nolint:errcheck // As above.
	}
	var group errgroup.Group
	group.Go(func() error {
		for !k.Ready() && poll.Pause(ctx, 500*time.Millisecond) && !k.Ready() {
			fmt.Fprintln(p.Output, `[INFO] plugin/ready: Still waiting on: "kubernetes"`)
		}
		return nil
	})
	fmt.Fprintf(p.Output, ".:53\nCoreDNS-%s\n", p.Tag)
	err = p.Serve(ctx, 8181, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !k.Ready() {
			http.Error(w, "kubernetes", http.StatusServiceUnavailable)
		}
	})}, 300*time.Millisecond)
	return errors.Join(err, group.Wait())
}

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

// load gives each plugin its stanza of the first server block, to parse for itself.
func load(path string, corefile []byte, notModelled func(sentence string)) (*dnsserver.Config, *kubernetes.Kubernetes, error) {
	blocks, err := caddyfile.Parse(path, strings.NewReader(withoutImportedFiles(string(corefile), notModelled)), dnsserver.Directives)
	if err != nil {
		return nil, nil, err
	}
	if len(blocks) != 1 || blocks[0].Tokens["kubernetes"] == nil {
		return nil, nil, fmt.Errorf("%s: expected one server block, with the kubernetes plugin", path)
	}
	for _, directive := range slices.Sorted(maps.Keys(blocks[0].Tokens)) {
		if !slices.Contains([]string{"errors", "health", "ready", "kubernetes", "hosts", "cache"}, directive) {
			notModelled("CoreDNS's plugin " + directive + " is not modelled, and was ignored")
		}
	}
	c := caddy.NewTestController("dns", "")
	c.ServerBlockKeys = []string{"."}
	config := dnsserver.GetConfig(c)
	config.Zone = "."
	for _, directive := range []string{"cache", "hosts"} {
		tokens := blocks[0].Tokens[directive]
		if tokens == nil {
			continue
		}
		setup, err := caddy.DirectiveAction("dns", directive)
		if err != nil {
			return nil, nil, err
		}
		c.Dispenser = caddyfile.NewDispenserTokens(path, tokens)
		if err := setup(c); err != nil {
			return nil, nil, err
		}
	}
	c.Dispenser = caddyfile.NewDispenserTokens(path, blocks[0].Tokens["kubernetes"])
	c.Next()
	k, err := kubernetes.ParseStanza(c)
	if err != nil {
		return nil, nil, plugin.Error("kubernetes", err)
	}
	config.AddPlugin(func(next plugin.Handler) plugin.Handler {
		k.Next = next
		return k
	})
	// There is no upstream, so a name outside the cluster does not exist.
	config.AddPlugin(func(plugin.Handler) plugin.Handler {
		return plugin.HandlerFunc(func(_ context.Context, w miekg.ResponseWriter, query *miekg.Msg) (int, error) {
			reply := new(miekg.Msg).SetRcode(query, miekg.RcodeNameError)
			reply.Authoritative = true
			return miekg.RcodeSuccess, w.WriteMsg(reply)
		})
	})
	return config, k, nil
}

type loader = clientcmd.ClientConfig

// podConfig has the one method that the plugin calls.
type podConfig struct {
	loader
	config *rest.Config
}

func (c podConfig) ClientConfig() (*rest.Config, error) { return c.config, nil }
