package overlay

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"github.com/relapse-harness/relapse/internal/nsxclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

type resource struct {
	ID   string
	Name string `json:"display_name"`
}

type status struct{ Status string }

type transportNode struct {
	resource
	Spec struct {
		Switches []struct {
			Profiles []struct{ Key, Value string } `json:"host_switch_profile_ids"`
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
	case cluster.Management.Status != "STABLE":
		return one(plan.Escalate(format.NSXUnhealthy, "management-cluster", "its status is "+cluster.Management.Status, advice))
	case cluster.Control.Status != "STABLE":
		return one(plan.Escalate(format.NSXUnhealthy, "control-cluster", "its status is "+cluster.Control.Status, advice))
	}
	nodes, err := nsxclient.List[transportNode](ctx, in.nsx, "transport-nodes")
	for _, node := range nodes {
		s, err := nsxclient.Get[status](ctx, in.nsx, "transport-nodes/"+node.ID+"/status")
		if err != nil {
			return nil, err
		} else if s.Status != "UP" {
			found = append(found, plan.Escalate(format.NSXUnhealthy, node.Name, "this transport node is "+s.Status, advice))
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
				fmt.Sprintf("once no shared address is in use, start %s after %s", b.pool.Name, a.End)))
		}
	}
	return found, err
}

// profiles looks only at those that a transport node uses.
func (in *inspection) profiles(ctx context.Context) (found []plan.Diagnosis, err error) {
	nodes, err := nsxclient.List[transportNode](ctx, in.nsx, "transport-nodes")
	var used []string
	for _, node := range nodes {
		for _, s := range node.Spec.Switches {
			for _, p := range s.Profiles {
				if p.Key == "UplinkHostSwitchProfile" && !slices.Contains(used, p.Value) {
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
			found = append(found, plan.Repair(format.OverlayMTU, id, fmt.Sprintf("uplink profile %s has MTU %d, and the overlay needs %d", profile.Name, profile.MTU, requiredMTU), nil,
				plan.Step{Name: fmt.Sprintf("set the MTU of %s to %d", profile.Name, requiredMTU), Reason: "a full-size pod packet must fit in the tunnel", Disruptive: true,
					Run: func(ctx context.Context) error { return in.raiseMTU(ctx, id) }}))
		}
	}
	return found, err
}

// raiseMTU sends back every field as it came, _revision too, since PUT replaces the whole object.
func (in *inspection) raiseMTU(ctx context.Context, id string) error {
	profile, err := nsxclient.Get[map[string]json.RawMessage](ctx, in.nsx, "host-switch-profiles/"+id)
	if err != nil {
		return err
	}
	profile["mtu"] = json.RawMessage(strconv.Itoa(requiredMTU))
	body, err := json.Marshal(profile)
	if err == nil {
		_, err = in.nsx.Do(ctx, http.MethodPut, "host-switch-profiles/"+id, body)
	}
	return err
}
