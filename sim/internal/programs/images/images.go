// Package images lists every program that a pod can run.
package images

import (
	"context"
	"slices"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/programs/aggregated"
	"github.com/relapse-harness/relapse/sim/internal/programs/app"
	"github.com/relapse-harness/relapse/sim/internal/programs/capi"
	"github.com/relapse-harness/relapse/sim/internal/programs/capv"
	"github.com/relapse-harness/relapse/sim/internal/programs/csi"
	"github.com/relapse-harness/relapse/sim/internal/programs/dns"
	"github.com/relapse-harness/relapse/sim/internal/programs/imageregistry"
	"github.com/relapse-harness/relapse/sim/internal/programs/openshift"
	"github.com/relapse-harness/relapse/sim/internal/programs/operators"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vmoperator"
	"github.com/relapse-harness/relapse/sim/internal/programs/webhook"
)

// All returns the images.
func All() []program.Image {
	single := []program.Image{shellImage, dns.Image, dns.NodeCache, webhook.CertManager, aggregated.Image}
	supervisor := []program.Image{csi.Image, csi.Vanilla, capi.Image, capv.Image, vmoperator.Image, imageregistry.Image}
	return slices.Concat(app.Images, webhook.Images, openshift.Images, operators.Images, single, supervisor)
}

// shellImage's Main is its entry point in a real container. A simulated node gives the shell the pod's own files instead.
var shellImage = program.Image{Name: "shell", Tags: []string{"v1"}, Main: func(ctx context.Context, p *program.Process) error {
	if !p.InContainer || len(p.Args) == 0 {
		<-ctx.Done()
		return nil
	}
	if status := shell.InContainer(ctx, p.Args); status != 0 {
		return shell.Exit(status)
	}
	return nil
}}
