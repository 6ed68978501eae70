// Package images lists every program that a pod can run.
package images

import (
	"slices"

	"github.com/relapse-harness/relapse/sim/internal/programs/aggregated"
	"github.com/relapse-harness/relapse/sim/internal/programs/app"
	"github.com/relapse-harness/relapse/sim/internal/programs/capi"
	"github.com/relapse-harness/relapse/sim/internal/programs/csi"
	"github.com/relapse-harness/relapse/sim/internal/programs/dns"
	"github.com/relapse-harness/relapse/sim/internal/programs/openshift"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vmoperator"
	"github.com/relapse-harness/relapse/sim/internal/programs/webhook"
)

// All returns the images.
func All() []program.Image {
	return slices.Concat(app.Images, webhook.Images, openshift.Images, []program.Image{dns.Image, aggregated.Image, csi.Image, capi.Image, vmoperator.Image})
}
