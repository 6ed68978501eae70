package scenariofile

import (
	"cmp"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// A file that has the key distributions can write any value as a choice, such as {kubeadm: control-plane, tkgi: master/0}.

// chooseFor makes the choices of a file for the distribution that it has at a site.
func chooseFor(asked harness.Distribution) func(root *yaml.Node) {
	return func(root *yaml.Node) {
		list := valueOf(root, "distributions")
		if list == nil || list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
			return
		}
		var has []harness.Distribution
		for _, item := range list.Content {
			has = append(has, harness.Distribution(item.Value))
		}
		choose(root, harness.Site{Distribution: asked}.Among(has...))
	}
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return cmp.Or(pair[1].Alias, pair[1])
		}
	}
	return nil
}

func isChoice(n *yaml.Node) bool {
	if n.Kind != yaml.MappingNode {
		return false
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if !slices.Contains(site.Distributions, harness.Distribution(pair[0].Value)) {
			return false
		}
	}
	return len(n.Content) > 0
}

// chosen is the value itself unless it is a choice. It is nil if the choice has nothing for the distribution.
func chosen(n *yaml.Node, d harness.Distribution) *yaml.Node {
	if target := cmp.Or(n.Alias, n); isChoice(target) {
		return valueOf(target, string(d))
	}
	return n
}

// choose replaces each choice below a node. A key or an item that has nothing for the distribution is left out,
// and a list that is chosen as an item of another stands for its own items.
func choose(n *yaml.Node, d harness.Distribution) {
	// The other distribution's side is visited too, since it may hold an anchor.
	for _, child := range n.Content {
		choose(child, d)
	}
	var kept []*yaml.Node
	switch n.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			if value := chosen(pair[1], d); value != nil {
				kept = append(kept, pair[0], value)
			}
		}
	case yaml.SequenceNode:
		for _, item := range n.Content {
			switch value := chosen(item, d); {
			case value == nil:
			case value != item && value.Kind == yaml.SequenceNode:
				kept = append(kept, value.Content...)
			default:
				kept = append(kept, value)
			}
		}
	}
	n.Content = kept
}

// loginCommand is in a script that depends on what the hosts have.
var loginCommand = regexp.MustCompile(`\b(ssh|scp|sftp|rsync|ansible|ansible-playbook)\b`)

// suitsAny reports whether a file that lists no distributions, and whose steps have been compiled, would run as well on TKGI.
func (c compiler) suitsAny(runbook string) bool {
	return len(c.file.Distributions) == 0 && c.file.Vendor == "" && !c.UsesNodeHosts && !loginCommand.MatchString(runbook)
}
