package catalogue

import (
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/script"
	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// masters is the number of BOSH's master hosts, which is that of etcd's members.
const masters = 3

// Names lists the published names that a site file can change in any variant of a scenario, its hosts included.
func Names(s harness.Scenario) []string {
	var platform []string
	names := site.Published(func(asking harness.Site) {
		for _, v := range s.Variants {
			incident, _ := script.Preview(v, asking) // A variant that panics has the hosts of a plain platform.
			platform = append(platform, platformNames(incident.Needs)...)
		}
	})
	names = append(names, platform...)
	slices.Sort(names)
	return slices.Compact(names)
}

// platformNames are those that the platform asks for as it boots. They must be known sooner, to refuse a mistyped one.
func platformNames(needs harness.Needs) (names []string) {
	if needs.VCenter {
		names = append(names, "vcenter", "supervisor")
	}
	if needs.BOSH || needs.NSX {
		instances := slices.Concat(numbered("master/%d", 0, masters), numbered("worker/%d", 0, needs.Workers))
		names = slices.Concat(names, []string{"director", "prod-k8s"}, instances)
	} else {
		names = slices.Concat(names, []string{"control-plane"}, numbered("worker-%d", 0, needs.Workers))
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
