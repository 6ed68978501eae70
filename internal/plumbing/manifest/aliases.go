package manifest

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxExpansion is how many bytes the aliases in a stream of documents may add to it.
	MaxExpansion = 8 << 20
	// valueSize is what a value takes in memory beside its text.
	valueSize = 80
)

// ErrExpansion refuses documents whose aliases add more than MaxExpansion.
var ErrExpansion = fmt.Errorf("aliases expand to more than %d MiB", MaxExpansion>>20)

// Expansion is how many bytes the aliases in these documents add. It stops counting above MaxExpansion.
func Expansion(documents string) int {
	if !strings.Contains(documents, "&") {
		return 0
	}
	added := 0
	var count func(node *yaml.Node, aliased bool)
	count = func(node *yaml.Node, aliased bool) {
		switch {
		case added > MaxExpansion:
			return
		case node.Kind == yaml.AliasNode:
			node, aliased = node.Alias, true
		}
		if aliased {
			added += valueSize + len(node.Value)
		}
		for _, child := range node.Content {
			count(child, aliased)
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(documents)); ; {
		var document yaml.Node
		// Whoever decodes a document that is not YAML stops there too, and reports why.
		if decoder.Decode(&document) != nil {
			return added
		}
		count(&document, false)
	}
}
