package harness

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// This file lays a site file under a scenario.

func (p *plan) site() Site {
	if p.Files.Site == nil {
		return Site{Seed: p.Seed}
	}
	return Site{Seed: p.Seed, Distribution: p.Files.Distribution(), Names: p.Files.Site.OwnNames()}
}

// build gives the variant's incident, with the site's names, add-ons and allowances.
func (p *plan) build(variant Variant) Incident {
	incident, file := variant.Build(p.site()), p.Files.Site
	if file == nil {
		return incident
	}
	setup, scope := incident.Setup, incident.Scope
	incident.Setup = func(ctx context.Context, platform *Platform) error {
		return file.SetUp(ctx, installer{platform}, platform.Kube, func(ctx context.Context) error {
			if setup == nil {
				return nil
			}
			return setup(ctx, platform)
		})
	}
	p.makeRoomForCapture(&incident)
	incident.Scope = &Scope{Allow: func() []Allowance { return slices.Concat(scope.Allowances(), file.Allowances()) }}
	return incident
}

// installer runs helm unconfined, since relapse writes its command line, and it may have to fetch a chart.
type installer struct{ *Platform }

func (i installer) Shell(ctx context.Context, dir, command string) (string, error) {
	return i.shell(ctx, dir, command, Unconfined)
}

// CheckNames refuses a name in the site file that none of the scenarios has, since it is most likely mistyped.
func (f Files) CheckNames(scenarios ...Scenario) error {
	if f.Site == nil || len(f.Site.Names) == 0 {
		return nil
	}
	var adapted []Scenario
	for _, s := range scenarios {
		adapted = append(adapted, s.Under(f.Distribution()))
	}
	return f.Site.CheckNames(Names(adapted...))
}

// masters is the number of BOSH's master hosts, which is that of etcd's members.
const masters = 3

// Names lists the published names that a site file can change in any variant of the scenarios, their hosts included.
func Names(scenarios ...Scenario) []string {
	var platform []string
	names := site.Published(func(asking Site) {
		for _, s := range scenarios {
			for _, v := range s.Variants {
				// A variant that panics has the hosts of a plain platform.
				incident, _ := contain(func(error) {}, func() (Incident, error) { return v.Build(asking), nil })
				platform = append(platform, platformNames(incident.Needs)...)
			}
		}
	})
	names = append(names, platform...)
	slices.Sort(names)
	return slices.Compact(names)
}

// platformNames are those that the platform asks for as it boots. They must be known sooner, to refuse a mistyped one.
func platformNames(needs Needs) (names []string) {
	if needs.VCenter {
		names = append(names, "vcenter", "supervisor")
	}
	if needs.Distribution() == TKGI {
		instances := slices.Concat(numbered("master/%d", 0, masters), numbered("worker/%d", 0, needs.Workers))
		names = slices.Concat(names, []string{"director", "prod-k8s"}, instances)
	} else {
		hosts := max(needs.ControlPlanes, 1)
		if needs.ThreeMembers {
			hosts = masters
		}
		for member := range hosts {
			names = append(names, needs.MemberHost(member))
		}
		names = append(names, numbered("worker-%d", 0, needs.Workers)...)
	}
	if needs.NSX {
		names = append(names, "esxi", "tep-pool", "floating-pool", "ingress-pool", "edge-vlan-uplink", "esxi-overlay-uplink")
		names = append(names, numbered("esxi-%02d", 1, needs.Workers)...)
	}
	return names
}

func numbered(format string, first, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf(format, first+i))
	}
	return names
}
