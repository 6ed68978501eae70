package overlay

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

type resource struct {
	ID   string
	Name string `json:"display_name"`
}

type status struct{ Status string }

// bad is false for a status that this version of NSX does not report.
func (s status) bad() bool { return s.Status != "" && s.Status != "STABLE" }

type transportNode struct {
	resource
	Spec struct {
		Switches []struct {
			Profiles []struct{ Key, Value string } `json:"host_switch_profile_ids"`
			// Tunnel is how its tunnel endpoint gets an address. A switch that carries only VLANs has none.
			Tunnel *struct{} `json:"ip_assignment_spec"`
		} `json:"host_switches"`
	} `json:"host_switch_spec"`
}

func (in *inspection) managerHealth(ctx context.Context) (found []plan.Diagnosis, err error) {
	cluster, err := nsxclient.Get[struct {
		Management status `json:"mgmt_cluster_status"`
		Control    status `json:"control_cluster_status"`
	}](ctx, in.nsx, "cluster/status")
	const advice = "have the NSX administrator restore it"
	switch {
	case err != nil:
		return nil, err
	case cluster.Management.bad():
		return one(plan.Escalate(format.NSXUnhealthy, "management-cluster", "its status is "+cluster.Management.Status, advice, action.Curl(in.Systems, "cluster/status")))
	case cluster.Control.bad():
		return one(plan.Escalate(format.NSXUnhealthy, "control-cluster", "its status is "+cluster.Control.Status, advice, action.Curl(in.Systems, "cluster/status")))
	}
	nodes, err := in.nodes()
	for _, node := range nodes {
		s, err := nsxclient.Get[status](ctx, in.nsx, "transport-nodes/"+node.ID+"/status")
		if err != nil {
			return nil, err
		} else if s.Status != "UP" {
			found = append(found, plan.Escalate(format.NSXUnhealthy, node.Name, "this transport node is "+s.Status, advice, action.Curl(in.Systems, "transport-nodes/"+node.ID+"/status")))
		}
	}
	return found, err
}

func (in *inspection) pools(ctx context.Context) (found []plan.Diagnosis, err error) {
	type span struct{ Start, End netip.Addr }
	pools, err := nsxclient.List[struct {
		resource
		Subnets []struct {
			Ranges []span `json:"allocation_ranges"`
		}
	}](ctx, in.nsx, "pools/ip-pools")
	type owned struct {
		span
		pool resource
	}
	var ranges []owned
	for _, pool := range pools {
		for _, subnet := range pool.Subnets {
			for _, r := range subnet.Ranges {
				ranges = append(ranges, owned{r, pool.resource})
			}
		}
	}
	slices.SortFunc(ranges, func(a, b owned) int { return a.Start.Compare(b.Start) })
	for i, a := range ranges {
		for _, b := range ranges[i+1:] {
			if b.Start.Compare(a.End) > 0 {
				break
			}
			found = append(found, plan.Escalate(format.IPPoolOverlap, min(a.pool.ID, b.pool.ID)+","+max(a.pool.ID, b.pool.ID),
				fmt.Sprintf("pool %s has %s-%s and pool %s has %s-%s", a.pool.Name, a.Start, a.End, b.pool.Name, b.Start, b.End),
				fmt.Sprintf("once no shared address is in use, start %s after %s", b.pool.Name, a.End), action.Curl(in.Systems, "pools/ip-pools/"+b.pool.ID+"/allocations")))
		}
	}
	return found, err
}

// profiles looks only at those that carry a tunnel.
func (in *inspection) profiles(ctx context.Context) (found []plan.Diagnosis, err error) {
	nodes, err := in.nodes()
	var used []string
	for _, node := range nodes {
		for _, s := range node.Spec.Switches {
			for _, p := range s.Profiles {
				if s.Tunnel != nil && p.Key == "UplinkHostSwitchProfile" && !slices.Contains(used, p.Value) {
					used = append(used, p.Value)
				}
			}
		}
	}
	for _, id := range used {
		profile, err := nsxclient.Get[struct {
			resource
			MTU int
		}](ctx, in.nsx, "host-switch-profiles/"+id)
		if err != nil {
			return nil, err
		}
		// A profile with no MTU takes the global one, which the path probe then tests.
		if profile.MTU != 0 && profile.MTU < requiredMTU {
			found = append(found, plan.Repair(format.OverlayMTU, id, fmt.Sprintf("uplink profile %s has MTU %d, and the overlay needs %d", profile.Name, profile.MTU, requiredMTU),
				plan.Do(action.SetMTU{Profile: id, To: requiredMTU}, fmt.Sprintf("set the MTU of %s to %d", profile.Name, requiredMTU), "a full-size pod packet must fit in the tunnel").Disrupting().Lasting()))
		}
	}
	return found, err
}
