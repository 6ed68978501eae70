package network

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

// firewall is a rule that has been parsed.
type firewall struct {
	backend.Firewall
	from, to peer
	verdict  verdict
}

type peer struct {
	backend.Peer
	selector labels.Selector
	prefix   netip.Prefix
}

func parsePeer(stated backend.Peer) (peer, error) {
	selector, err := labels.Parse(stated.Selector)
	if err != nil {
		return peer{}, fmt.Errorf("read the selector %q: %w", stated.Selector, err)
	}
	parsed := peer{Peer: stated, selector: selector}
	if stated.CIDR != "" {
		parsed.prefix, err = netip.ParsePrefix(stated.CIDR)
	}
	return parsed, err
}

func (p peer) matches(e end) bool {
	switch {
	case p.APIServer && !e.apiServer, p.Node != "" && p.Node != e.node, p.CIDR != "" && !p.prefix.Contains(e.ip):
		return false
	case p.Namespace == "" && p.Selector == "":
		return true
	}
	return e.pod != nil && (p.Namespace == "" || p.Namespace == e.pod.Namespace) && p.selector.Matches(labels.Set(e.pod.Labels))
}

func (f firewall) matches(from, to end, port uint16) bool {
	// What a node sends to its own pods, such as a probe, passes no firewall.
	if from.pod == nil && !from.apiServer && to.pod != nil && from.node == to.node {
		return false
	}
	return f.from.matches(from) && f.to.matches(to) && (len(f.Ports) == 0 || slices.Contains(f.Ports, port))
}

// SetFirewall adds a rule, or replaces the rule of the same name.
func (n *Network) SetFirewall(stated backend.Firewall) error {
	from, err := parsePeer(stated.From)
	if err != nil {
		return fmt.Errorf("from: %w", err)
	}
	to, err := parsePeer(stated.To)
	if err != nil {
		return fmt.Errorf("to: %w", err)
	}
	rule := firewall{Firewall: stated, from: from, to: to, verdict: drop}
	if stated.Reject {
		rule.verdict = reject
	}
	n.change(func() {
		n.removeFirewall(stated.Name)
		n.firewalls = append(n.firewalls, rule)
	})
	return nil
}

// RemoveFirewall reports whether there was such a rule.
func (n *Network) RemoveFirewall(name string) (removed bool) {
	n.change(func() { removed = n.removeFirewall(name) })
	return removed
}

func (n *Network) removeFirewall(name string) bool {
	before := len(n.firewalls)
	n.firewalls = slices.DeleteFunc(n.firewalls, func(rule firewall) bool { return rule.Name == name })
	return len(n.firewalls) < before
}

// Firewalls lists the rules, oldest first.
func (n *Network) Firewalls() []backend.Firewall {
	n.mu.Lock()
	defer n.mu.Unlock()
	var rules []backend.Firewall
	for _, rule := range n.firewalls {
		rules = append(rules, rule.Firewall)
	}
	return rules
}

// CutOff ends the API server's connections to an address, and makes new ones hang.
func (n *Network) CutOff(address netip.Addr) error {
	return n.SetFirewall(backend.Firewall{
		Name: "cut-off-" + address.String(),
		From: backend.Peer{APIServer: true},
		To:   backend.Peer{CIDR: netip.PrefixFrom(address, address.BitLen()).String()},
	})
}
