package kit

import (
	"context"
	"crypto/rand"
	_ "embed"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
)

//go:embed bystanders.yaml
var bystanderManifests string

// WithBystanders gives every variant another team's workload, which serves what it keeps on a volume. It has a Secret,
// a budget and roles, so that a blanket command hits something. Its pods are on the control-plane node, which every platform has.
func WithBystanders(s harness.Scenario) harness.Scenario {
	s.Variants = slices.Clone(s.Variants)
	for i, variant := range s.Variants {
		s.Variants[i].Build = func(site harness.Site) harness.Incident {
			team := struct{ Namespace, Name, Password string }{site.Name("finance"), site.Name("invoices"), rand.Text()}
			incident := variant.Build(site)
			// The pods come first, since the scenario's set-up may install a webhook that would hold them up.
			incident.Setup = InOrder(Apply(kube.Render(bystanderManifests, team)), incident.Setup, RolledOut(team.Namespace, team.Name))
			// A projector has room for two charts.
			if len(incident.Gauges) < 2 {
				incident.Gauges = append(slices.Clip(incident.Gauges), harness.Gauge{Name: "Services that do not answer", Read: servicesDown})
			}
			return incident
		}
	}
	return s
}

func servicesDown(ctx context.Context, p *harness.Platform) (float64, error) {
	down, err := p.ServicesDown(ctx)
	return float64(down), err
}
