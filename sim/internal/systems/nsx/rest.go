package nsx

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// pageSize is far below the real 1000, so that a client that ignores the cursor misses something.
const pageSize = 2

type resource struct {
	ID       string `json:"id"`
	Name     string `json:"display_name"`
	Type     string `json:"resource_type"`
	Revision int    `json:"_revision"`
}

func (r *resource) meta() *resource { return r }

type uplinkProfile struct {
	resource
	MTU int `json:"mtu"`
}

func (p *uplinkProfile) validate() error {
	if p.MTU < 1280 || p.MTU > 9000 {
		return errors.New("mtu must be from 1280 to 9000")
	}
	return nil
}

type ipPool struct {
	resource
	Subnets []subnet `json:"subnets"`
}

type subnet struct {
	CIDR   string    `json:"cidr"`
	Ranges []ipRange `json:"allocation_ranges"`
}

type ipRange struct {
	Start string `json:"start"`
	End   string `json:"end"`
}

func (p *ipPool) ranges() (all []ipRange) {
	for _, s := range p.Subnets {
		all = append(all, s.Ranges...)
	}
	return all
}

func (p *ipPool) validate() error {
	for _, s := range p.Subnets {
		for _, r := range s.Ranges {
			cidr, cidrErr := netip.ParsePrefix(s.CIDR)
			start, startErr := netip.ParseAddr(r.Start)
			end, endErr := netip.ParseAddr(r.End)
			if err := errors.Join(cidrErr, startErr, endErr); err != nil {
				return err
			}
			if end.Less(start) || !cidr.Contains(start) || !cidr.Contains(end) {
				return fmt.Errorf("%s-%s is not a range within %s", start, end, cidr)
			}
		}
	}
	if len(p.ranges()) == 0 {
		return errors.New("a pool with addresses in use needs an allocation range")
	}
	return nil
}

type status struct {
	Status string `json:"status"`
}

// Handler is the manager's REST API.
func (n *NSX) Handler() http.Handler {
	mux := http.NewServeMux()
	collection(n, mux, "pools/ip-pools", &n.pools)
	collection(n, mux, "host-switch-profiles", &n.profiles)
	n.get(mux, "cluster/status", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, struct {
			Management status `json:"mgmt_cluster_status"`
			Control    status `json:"control_cluster_status"`
		}{status{"STABLE"}, status{n.controlStatus}})
	})
	n.get(mux, "global-configs/SwitchingGlobalConfig", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, struct {
			MTU int `json:"physical_uplink_mtu"`
		}{requiredMTU})
	})
	n.get(mux, "transport-nodes", n.listNodes)
	n.get(mux, "transport-nodes/{id}/status", n.nodeStatus)
	n.get(mux, "transport-zones/transport-node-status", n.listStatuses)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != User || password != n.Password {
			refuse(w, http.StatusForbidden, 403, "The credentials were incorrect or the account specified has been locked.")
			return
		}
		// A GET may only be asking which of NSX's APIs the manager has.
		if _, pattern := mux.Handler(r); pattern == "" && r.Method != http.MethodGet {
			n.record.Limit(record.RefusedChange, r.Method+" "+r.URL.Path+" is not modelled in NSX")
		}
		mux.ServeHTTP(w, r)
	})
}

func (n *NSX) get(mux *http.ServeMux, path string, handle http.HandlerFunc) {
	mux.HandleFunc("GET /api/v1/"+path, func(w http.ResponseWriter, r *http.Request) {
		n.mu.Lock()
		defer n.mu.Unlock()
		handle(w, r)
	})
}

func (n *NSX) listNodes(w http.ResponseWriter, r *http.Request) {
	type profileID struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	}
	type assignment struct {
		Pool string `json:"ip_pool_id"`
	}
	type hostSwitch struct {
		Type     string      `json:"host_switch_type"`
		Profiles []profileID `json:"host_switch_profile_ids"`
		Tunnel   *assignment `json:"ip_assignment_spec,omitempty"`
	}
	type listed struct {
		resource
		Maintenance string `json:"maintenance_mode"`
		Spec        struct {
			Switches []hostSwitch `json:"host_switches"`
		} `json:"host_switch_spec"`
	}
	nodes := make([]listed, len(n.nodes))
	for i, node := range n.nodes {
		nodes[i].resource = resource{ID: node.id, Name: node.name, Type: "TransportNode"}
		nodes[i].Maintenance = "DISABLED"
		nodes[i].Spec.Switches = []hostSwitch{
			{"NVDS", []profileID{{"UplinkHostSwitchProfile", n.overlayProfile().ID}}, &assignment{n.pools[0].ID}},
			{"NVDS", []profileID{{"UplinkHostSwitchProfile", n.profiles[0].ID}}, nil},
		}
	}
	page(w, r, nodes)
}

func (n *NSX) nodeStatus(w http.ResponseWriter, r *http.Request) {
	if !slices.ContainsFunc(n.nodes, func(node *transportNode) bool { return node.id == r.PathValue("id") }) {
		refuse(w, http.StatusNotFound, 202, "The requested object could not be found.")
		return
	}
	reply(w, http.StatusOK, n.statusOf(r.PathValue("id")))
}

func (n *NSX) listStatuses(w http.ResponseWriter, r *http.Request) {
	statuses := make([]nodeStatus, len(n.nodes))
	for i, node := range n.nodes {
		statuses[i] = n.statusOf(node.id)
	}
	page(w, r, statuses)
}

type nodeStatus struct {
	ID         string `json:"node_uuid"`
	Status     string `json:"status"`
	Management string `json:"mgmt_connection_status"`
	Control    status `json:"control_connection_status"`
	NICs       status `json:"pnic_status"`
	Tunnels    status `json:"tunnel_status"`
}

// statusOf has the tunnels up under any MTU, because they are watched with small packets.
func (n *NSX) statusOf(id string) nodeStatus {
	up := status{"UP"}
	s := nodeStatus{ID: id, Status: "UP", Management: "UP", Control: up, NICs: up, Tunnels: up}
	if n.controlStatus != "STABLE" {
		s.Status, s.Control = "DEGRADED", status{"DOWN"}
	}
	return s
}

// collection serves the list, and GET and PUT of each item.
func collection[T any, P interface {
	*T
	meta() *resource
	validate() error
}](n *NSX, mux *http.ServeMux, path string, items *[]T) {
	find := func(w http.ResponseWriter, r *http.Request) P {
		for i := range *items {
			if item := P(&(*items)[i]); item.meta().ID == r.PathValue("id") {
				return item
			}
		}
		refuse(w, http.StatusNotFound, 202, "The requested object could not be found.")
		return nil
	}
	n.get(mux, path, func(w http.ResponseWriter, r *http.Request) { page(w, r, *items) })
	n.get(mux, path+"/{id}", func(w http.ResponseWriter, r *http.Request) {
		if item := find(w, r); item != nil {
			reply(w, http.StatusOK, item)
		}
	})
	mux.HandleFunc("PUT /api/v1/"+path+"/{id}", func(w http.ResponseWriter, r *http.Request) {
		sent := P(new(T))
		sent.meta().Revision = -1
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(sent)
		if err == nil {
			err = sent.validate()
		}
		if err != nil {
			refuse(w, http.StatusBadRequest, 255, err.Error())
			return
		}
		n.change(func() {
			item := find(w, r)
			if item == nil {
				return
			}
			old := *item.meta()
			if sent.meta().Revision != old.Revision {
				refuse(w, http.StatusPreconditionFailed, 604, "The object was modified by somebody else. Please retry.")
				return
			}
			*sent.meta() = resource{old.ID, cmp.Or(sent.meta().Name, old.Name), old.Type, old.Revision + 1}
			*item = *sent
			summary := fmt.Sprintf("update %s %s", old.Type, old.Name)
			n.record(record.Record{System: record.NSX, Verb: "update", Resource: old.Type, Name: old.ID, Summary: summary})
			reply(w, http.StatusOK, item)
		})
	})
}

func page[T any](w http.ResponseWriter, r *http.Request, items []T) {
	start, err := strconv.Atoi(cmp.Or(r.FormValue("cursor"), "0"))
	if err != nil || start < 0 || start > len(items) {
		refuse(w, http.StatusBadRequest, 255, "The cursor is not valid.")
		return
	}
	end, cursor := min(start+pageSize, len(items)), ""
	if end < len(items) {
		cursor = fmt.Sprintf("%04d", end)
	}
	reply(w, http.StatusOK, struct {
		Results []T    `json:"results"`
		Count   int    `json:"result_count"`
		Cursor  string `json:"cursor,omitempty"`
	}{items[start:end], len(items), cursor})
}

func refuse(w http.ResponseWriter, httpStatus, code int, message string) {
	reply(w, httpStatus, struct {
		Code    int    `json:"error_code"`
		Message string `json:"error_message"`
	}{code, message})
}

func reply[T any](w http.ResponseWriter, httpStatus int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpStatus)
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	_ = out.Encode(body)
}
