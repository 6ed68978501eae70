package platform

import (
	"cmp"
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

type firewallArguments struct {
	Name   string       `json:"name,omitempty" jsonschema_description:"The rule's name. It replaces an earlier rule of that name."`
	From   firewallPeer `json:"from,omitempty" jsonschema_description:"Who opens the connection. Anyone by default."`
	To     firewallPeer `json:"to,omitempty" jsonschema_description:"Where the connection leads, behind any Service. Anywhere by default."`
	Ports  []uint16     `json:"ports,omitempty" jsonschema_description:"The destination's ports. All by default."`
	Reject bool         `json:"reject,omitempty" jsonschema_description:"Refuses connections at once, instead of dropping their packets."`
}

type firewallPeer struct {
	APIServer bool   `json:"apiServer,omitempty" jsonschema_description:"Matches the API server."`
	Node      string `json:"node,omitempty" jsonschema_description:"Matches a node and its pods."`
	Namespace string `json:"namespace,omitempty" jsonschema_description:"Matches the pods of a namespace."`
	Selector  string `json:"selector,omitempty" jsonschema_description:"Matches pods by their labels."`
	CIDR      string `json:"cidr,omitempty" jsonschema_description:"Matches a range of addresses."`
}

var _ = addFault(fault[firewallArguments]{
	name:     "firewall",
	doc:      "Blocks the connections that match, including those of pods that are made later.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a firewallArguments) (string, error) {
		name := cmp.Or(a.Name, fmt.Sprintf("rule-%d", len(p.simulated.Firewalls())+1))
		rule := backend.Firewall{Name: name, From: backend.Peer(a.From), To: backend.Peer(a.To), Ports: a.Ports, Reject: a.Reject}
		return "", p.simulated.SetFirewall(rule)
	},
})

type removeFirewallArguments struct {
	Name string `json:"name" jsonschema_description:"The rule's name."`
}

var _ = addFault(fault[removeFirewallArguments]{
	name:     "remove-firewall",
	doc:      "Removes a rule that the firewall fault added.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a removeFirewallArguments) (string, error) {
		if !p.simulated.RemoveFirewall(a.Name) {
			return "", fmt.Errorf("there is no rule named %q", a.Name)
		}
		return "", nil
	},
})
