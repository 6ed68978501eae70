package manifest

import (
	"bufio"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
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
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(documents)))
	for added <= MaxExpansion {
		document, err := reader.Read()
		if err != nil {
			break
		}
		var root yaml.Node
		// A document that is not YAML expands to nothing, and whoever decodes it reports why.
		if yaml.Unmarshal(document, &root) == nil {
			added += sizes{}.aliased(&root)
		}
	}
	return added
}

// sizes remembers the expanded size of each anchored value.
type sizes map[*yaml.Node]int

// aliased sums the sizes of what the aliases under a node stand for.
func (s sizes) aliased(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		return s.expanded(node.Alias)
	}
	total := 0
	for _, child := range node.Content {
		total = min(total+s.aliased(child), MaxExpansion+1)
	}
	return total
}

func (s sizes) expanded(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		return s.expanded(node.Alias)
	}
	if size, known := s[node]; known {
		return size
	}
	// A value that holds an alias of itself meets this entry.
	s[node] = MaxExpansion + 1
	total := valueSize + len(node.Value)
	for _, child := range node.Content {
		total = min(total+s.expanded(child), MaxExpansion+1)
	}
	s[node] = total
	return total
}
