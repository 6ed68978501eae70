// Package images lists every program that a pod can run.
package images

import (
	"slices"

	"github.com/relapse-harness/relapse/internal/sim/aggregated"
	"github.com/relapse-harness/relapse/internal/sim/app"
	"github.com/relapse-harness/relapse/internal/sim/dns"
	"github.com/relapse-harness/relapse/internal/sim/openshift"
	"github.com/relapse-harness/relapse/internal/sim/program"
	"github.com/relapse-harness/relapse/internal/sim/supervisor/capi"
	"github.com/relapse-harness/relapse/internal/sim/supervisor/csi"
	"github.com/relapse-harness/relapse/internal/sim/supervisor/vmoperator"
	"github.com/relapse-harness/relapse/internal/sim/webhook"
)

// All returns the images.
func All() []program.Image {
	return slices.Concat(app.Images, webhook.Images, openshift.Images, []program.Image{dns.Image, aggregated.Image, csi.Image, capi.Image, vmoperator.Image})
}
