package strictyaml

import (
	"fmt"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Expansion bounds what aliases add to YAML. The libraries count only values, and let a long text be repeated.
type Expansion struct{ values, bytes int }

// Add counts the aliases in a stream of documents, and fails once all that it has counted is too much.
func (e *Expansion) Add(documents string) error {
	if !strings.Contains(documents, "&") {
		return nil
	}
	for decoder := yaml.NewDecoder(strings.NewReader(documents)); ; {
		var document yaml.Node
		// Whoever decodes a document that is not YAML stops there too, and reports why.
		if decoder.Decode(&document) != nil {
			return nil
		}
		if _, err := e.count(&document, false, math.MaxInt); err != nil {
			return err
		}
	}
}

// count also refuses more levels of nesting than are left. With an error, it returns the line that broke the limit.
func (e *Expansion) count(n *yaml.Node, aliased bool, levelsLeft int) (line int, err error) {
	if n.Kind == yaml.AliasNode {
		n, aliased = n.Alias, true
	}
	if aliased {
		e.values++
		e.bytes += len(n.Value)
	}
	switch {
	case e.values > maxValues || e.bytes > maxText:
		return n.Line, fmt.Errorf("aliases expand to more than %d values or %d MiB", maxValues, maxText>>20)
	case levelsLeft == 0:
		return n.Line, fmt.Errorf("values or aliases are nested more than %d deep", maxDepth)
	}
	for _, child := range n.Content {
		if line, err := e.count(child, aliased, levelsLeft-1); err != nil {
			return line, err
		}
	}
	return 0, nil
}
