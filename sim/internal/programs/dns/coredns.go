// Package dns runs CoreDNS's own server and some of its plugins as a pod's program.
// It chains the plugins itself, because CoreDNS's main keeps readiness and listeners in globals.
package dns

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/kubernetes"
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
	// What the plugins have opened lasts while the server lingers.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	zones, err := load(serving, p, *path, corefile)
	if err != nil {
		return err
	}
	for _, k := range zones.clusters {
		k.ClientConfig = podConfig{config: p.Kube}
		if _, _, err := k.InitKubeCache(ctx); err != nil {
			return err
		}
		go k.APIConn.Run()
		defer k.APIConn.Stop() //nolint:errcheck // It fails only when called twice.
	}
	counter := countQueries(ctx, p)
	for _, port := range slices.Sorted(maps.Keys(zones.byPort)) {
		if err := serve(p, port, zones.byPort[port], counter); err != nil {
			return err
		}
	}
	ready := func() bool {
		return !slices.ContainsFunc(zones.clusters, func(k *kubernetes.Kubernetes) bool { return !k.Ready() })
	}
	var group errgroup.Group
	group.Go(func() error {
		for !ready() && poll.Pause(ctx, 500*time.Millisecond) && !ready() {
			fmt.Fprintln(p.Output, `[INFO] plugin/ready: Still waiting on: "kubernetes"`)
		}
		return nil
	})
	fmt.Fprintf(p.Output, "CoreDNS-%s\n", p.Tag)
	err = p.Serve(ctx, 8181, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "kubernetes", http.StatusServiceUnavailable)
		}
	})}, 300*time.Millisecond)
	return errors.Join(err, group.Wait())
}

// serve answers for the zones of one port, until the container's sockets close.
func serve(p *program.Process, port uint16, zones []*dnsserver.Config, first plugin.Plugin) error {
	for _, zone := range zones {
		zone.Plugin = slices.Insert(zone.Plugin, 0, first)
		fmt.Fprintf(p.Output, "%s:%d\n", zone.Zone, port)
	}
	server, err := dnsserver.NewServer("dns://:"+strconv.Itoa(int(port)), zones)
	if err != nil {
		return err
	}
	l, err := p.Listen(port)
	if err != nil {
		return err
	}
	go server.Serve(l) //nolint:errcheck // It ends when the container's sockets close.
	if p.ListenPacket != nil {
		packets, err := p.ListenPacket(port)
		if err != nil {
			return err
		}
		go server.ServePacket(packets) //nolint:errcheck // As above.
	}
	return nil
}

type loader = clientcmd.ClientConfig

// podConfig has the one method that the plugin calls.
type podConfig struct {
	loader
	config *rest.Config
}

func (c podConfig) ClientConfig() (*rest.Config, error) { return c.config, nil }
