package nsx

import (
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Items lists the manager's objects with their settings. Each has its id as its name, as in the records of changes.
func (n *NSX) Items() []wire.Item {
	n.mu.Lock()
	defer n.mu.Unlock()
	var items []wire.Item
	add := func(resource, id string, fields map[string]string) {
		items = append(items, wire.Item{System: string(record.NSX), Resource: resource, Name: id, Fields: fields})
	}
	for _, profile := range n.profiles {
		add("uplinkprofiles", profile.ID, map[string]string{"name": profile.Name, "mtu": strconv.Itoa(profile.MTU)})
	}
	for _, pool := range n.pools {
		var subnets []string
		for _, subnet := range pool.Subnets {
			described := subnet.CIDR
			for _, r := range subnet.Ranges {
				described += " " + r.Start + "-" + r.End
			}
			subnets = append(subnets, described)
		}
		add("ippools", pool.ID, map[string]string{"name": pool.Name, "subnets": strings.Join(subnets, ", ")})
	}
	for _, node := range n.nodes {
		add("transportnodes", node.id, map[string]string{
			"name": node.name, "tunnelEndpoint": node.tep,
			"hyperbus": strconv.FormatBool(node.hasHyperbus), "hyperbusHealthy": strconv.FormatBool(node.hyperbusWell),
		})
	}
	add("clusters", "control", map[string]string{"status": n.controlStatus})
	add("underlays", "physical", map[string]string{"mtu": strconv.Itoa(n.physicalMTU)})
	return items
}
