package overlay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.NSXUnhealthy,
		Subject:  `"control-cluster", "management-cluster" or a transport node's name`,
		Evidence: "One of NSX's clusters is not `STABLE`, or a transport node of this platform is not `UP` and not in maintenance",
		Remedy:   "Escalate",
	}, (*inspection).managerHealth)
}

type resource struct {
	ID   string
	Name string `json:"display_name"`
}

// transportNode has the fields of https://github.com/vmware/go-vmware-nsxt/blob/master/manager/transport_node.go.
type transportNode struct {
	resource
	Maintenance string `json:"maintenance_mode"`
	Spec        struct {
		Switches []struct {
			// Type is VDS for a switch that vCenter manages.
			Type     string                        `json:"host_switch_type"`
			Profiles []struct{ Key, Value string } `json:"host_switch_profile_ids"`
			// Tunnel is how its tunnel endpoint gets an address. A switch that carries only VLANs has none.
			Tunnel *struct{} `json:"ip_assignment_spec"`
		} `json:"host_switches"`
	} `json:"host_switch_spec"`
}

// ownNodes sets apart the nodes of a manager's other tenants. Every node counts as this platform's if the target names none of them.
func (in *inspection) ownNodes() (own, others []transportNode, err error) {
	nodes, err := in.nodes()
	for _, node := range nodes {
		if slices.ContainsFunc(in.HostsOf(format.RoleESXi), node.is) {
			own = append(own, node)
		} else {
			others = append(others, node)
		}
	}
	if len(own) == 0 {
		return others, nil, err
	}
	return own, others, err
}

func (n transportNode) is(host format.Host) bool {
	address, _, _ := strings.Cut(host.Address, ":")
	return n.Name == host.Name || n.Name == address || slices.Contains(host.Aliases, n.Name)
}

func (n transportNode) inMaintenance() bool {
	return n.Maintenance != "" && n.Maintenance != "DISABLED"
}

const askAdministrator = "have the NSX administrator restore it"

func (in *inspection) managerHealth(ctx context.Context) ([]plan.Diagnosis, error) {
	type status struct{ Status string }
	const path = "cluster/status"
	cluster, err := nsxclient.Get[struct {
		Management status `json:"mgmt_cluster_status"`
		Control    status `json:"control_cluster_status"`
	}](ctx, in.nsx, path)
	if err != nil {
		return nil, err
	}
	if cluster.Management.Status == "" && cluster.Control.Status == "" {
		return nil, errors.New("NSX's answer to " + path + " has no status")
	}
	// Every node is degraded while a cluster is, so the nodes are then not asked.
	for _, part := range []struct{ name, status string }{
		{"management-cluster", cluster.Management.Status}, {"control-cluster", cluster.Control.Status},
	} {
		if part.status != "" && part.status != "STABLE" {
			return one(plan.Escalate(part.name, "its status is "+part.status, askAdministrator,
				action.Curl(in.Systems, path)))
		}
	}
	return in.nodeHealth(ctx)
}

func (in *inspection) nodeHealth(ctx context.Context) (found []plan.Diagnosis, unchecked error) {
	own, others, err := in.ownNodes()
	if err != nil {
		return nil, err
	}
	listed, err := nsxclient.List[struct {
		ID     string `json:"node_uuid"`
		Status string
	}](ctx, in.nsx, "transport-zones/transport-node-status")
	if err != nil {
		return nil, err
	}
	statuses := map[string]string{}
	for _, s := range listed {
		statuses[s.ID] = s.Status
	}
	for _, node := range own {
		switch status := statuses[node.ID]; {
		case status == "UP" || node.inMaintenance():
		case status == "":
			unchecked = errors.Join(unchecked, fmt.Errorf("NSX gives no status of transport node %q", node.Name))
		default:
			found = append(found, plan.Escalate(node.Name, "this transport node is "+status, askAdministrator,
				action.Curl(in.Systems, "transport-nodes/"+node.ID+"/status")))
		}
	}
	var down []string
	for _, node := range others {
		if statuses[node.ID] != "UP" && !node.inMaintenance() {
			down = append(down, node.Name)
		}
	}
	if len(down) > 0 {
		unnamed := plan.Unseen("transport nodes that are not UP, and that the target does not name: " + text.Some(down))
		unchecked = errors.Join(unchecked, unnamed)
	}
	return found, unchecked
}
