package nodetools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// IPTables lists and deletes the firewall rules that name a node. Any other rule belongs to a firewall outside the cluster.
func IPTables(network backend.Network, node string) hosts.Command {
	return func(_ context.Context, c *hosts.Call) error {
		o := c.Options()
		list, flush, remove := o.Bool("-L -S --list --list-rules"), o.Bool("-F --flush"), o.Bool("-D --delete")
		numbered := o.Bool("--line-numbers")
		o.Ignore("-n -w --numeric --wait")
		operands, err := o.Parse()
		if err != nil {
			return err
		}
		if c.User() != "root" {
			return errors.New("permission denied (you must be root)")
		}
		var rules []backend.Firewall
		for _, rule := range network.Firewalls() {
			onNode := rule.From.Node == node || rule.To.Node == node
			if onNode && (len(operands) == 0 || operands[0] == chain) {
				rules = append(rules, rule)
			}
		}
		switch {
		case *list:
			showRules(c, rules, *numbered)
			return nil
		case *remove && len(operands) == 2:
			number, err := strconv.Atoi(operands[1])
			if err != nil || number < 1 || number > len(rules) {
				return errors.New("index of deletion too big")
			}
			rules = rules[number-1 : number]
		case !*flush:
			return errors.New("usage: iptables -L | -S | -F | -D " + chain + " NUMBER")
		}
		for _, rule := range rules {
			c.Changed("remove", "firewall", rule.Name)
			network.RemoveFirewall(rule.Name)
		}
		return nil
	}
}

const chain = "FORWARD"

// showRules always has the form of iptables -S. It names an end as the rule does, since a pod's address changes.
func showRules(c *hosts.Call, rules []backend.Firewall, numbered bool) {
	fmt.Fprintln(c.Stdout, "-P", chain, "ACCEPT")
	for i, rule := range rules {
		words := []string{"-A", chain, "-s", describePeer(rule.From), "-d", describePeer(rule.To)}
		for _, port := range rule.Ports {
			words = append(words, "--dport", fmt.Sprint(port))
		}
		target := "DROP"
		if rule.Reject {
			target = "REJECT"
		}
		if numbered {
			fmt.Fprint(c.Stdout, i+1, " ")
		}
		fmt.Fprintf(c.Stdout, "%s -m comment --comment %q -j %s\n", strings.Join(words, " "), rule.Name, target)
	}
}

func describePeer(peer backend.Peer) string {
	if peer.APIServer {
		return "kube-apiserver"
	}
	return cmp.Or(peer.CIDR, peer.Selector, peer.Namespace, peer.Node, "0.0.0.0/0")
}
