// Package strictyaml decodes a YAML file into a struct with json tags, and
// reports a mistake with its file, its line and the nearest valid key.
package strictyaml

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/relapse-harness/relapse/internal/text"
)

const (
	maxBytes = 1 << 20
	// maxNodes bounds what aliases can expand to.
	maxNodes = 100_000
)

// Load fills the struct that into points to. Each struct that has a Validate method is checked by it.
func Load[T any](path string, into *T) error {
	data, err := text.ReadFile(path, maxBytes)
	if err != nil {
		return err
	}
	d := decoder{path: path}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := documents.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return fmt.Errorf("%s:1: the file is empty", path)
		case errors.Is(err, io.EOF):
			return d.decode(root, reflect.ValueOf(into).Elem())
		case err != nil:
			return syntaxError(path, data, err)
		case doc.Content[0].Tag == "!!null":
			// A stray separator.
		case root != nil:
			return d.errorAt(doc.Content[0], "expected one document, and this is a second")
		default:
			root = doc.Content[0]
		}
	}
}

// invisible is what breaks YAML and cannot be seen in an editor.
var invisible = regexp.MustCompile(`(?m)^ *\t|\x{a0}`)

func syntaxError(path string, data []byte, err error) error {
	// The parser leaves out the number of the first line.
	message, numbered := strings.CutPrefix(err.Error(), "yaml: line ")
	if !numbered {
		message = "1: " + strings.TrimPrefix(message, "yaml: ")
	}
	if at := invisible.FindIndex(data); at != nil {
		message += fmt.Sprintf(" (line %d has a tab or a no-break space)", 1+bytes.Count(data[:at[0]], []byte("\n")))
	}
	return fmt.Errorf("%s:%s", path, message)
}

type decoder struct {
	path  string
	nodes int
}

func (d *decoder) errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", d.path, n.Line, fmt.Errorf(format, args...))
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value) error {
	if d.nodes++; d.nodes > maxNodes {
		return d.errorAt(n, "aliases expand to more than %d values", maxNodes)
	}
	if n.Kind == yaml.AliasNode {
		return d.decode(n.Alias, v)
	}
	if n.Tag == "!!null" {
		return nil
	}
	if _, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return d.scalar(n, v)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.decode(n, v.Elem())
	case reflect.Struct:
		if err := d.mapping(n, v); err != nil {
			return err
		}
		if whole, ok := v.Interface().(interface{ Validate() error }); ok {
			if err := whole.Validate(); err != nil {
				return d.errorAt(n, "%w", err)
			}
		}
		return nil
	case reflect.Slice:
		if n.Kind != yaml.SequenceNode {
			return d.errorAt(n, "expected a list")
		}
		v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			if err := d.decode(item, v.Index(i)); err != nil {
				return err
			}
		}
		return nil
	default:
		return d.scalar(n, v)
	}
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value) error {
	if n.Kind != yaml.MappingNode {
		return d.errorAt(n, "expected keys and values")
	}
	var keys, seen []string
	for field := range v.Type().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, name)
	}
	// Merged keys go first, so that the mapping's own keys win.
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Tag != "!!merge" {
			continue
		}
		sources := []*yaml.Node{pair[1]}
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		for _, source := range slices.Backward(sources) {
			if d.nodes++; d.nodes > maxNodes {
				return d.errorAt(n, "aliases expand to more than %d values", maxNodes)
			}
			// What is merged need not be valid by itself.
			if err := d.mapping(cmp.Or(source.Alias, source), v); err != nil {
				return err
			}
		}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		i := slices.Index(keys, key.Value)
		switch {
		case key.Tag == "!!merge":
			continue
		case i < 0:
			return d.errorAt(key, "%w", text.Unknown("key", key.Value, keys))
		case slices.Contains(seen, key.Value):
			return d.errorAt(key, "key %q is given twice", key.Value)
		}
		seen = append(seen, key.Value)
		if err := d.decode(pair[1], v.Field(i)); err != nil {
			return err
		}
	}
	return nil
}

// scalar goes by the field's type, not the YAML tag, so quoting changes nothing.
func (d *decoder) scalar(n *yaml.Node, v reflect.Value) error {
	if n.Kind != yaml.ScalarNode {
		return d.errorAt(n, "expected a single value")
	}
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := u.UnmarshalText([]byte(n.Value)); err != nil {
			return d.errorAt(n, "%w", err)
		}
		return nil
	}
	switch v.Kind() {
	case reflect.Bool:
		i := slices.Index([]string{"true", "yes", "on", "false", "no", "off"}, strings.ToLower(n.Value))
		if i < 0 {
			return d.errorAt(n, "%q is not true or false", n.Value)
		}
		v.SetBool(i < 3)
	case reflect.Int, reflect.Int64:
		i, err := strconv.ParseInt(n.Value, 10, 64)
		if err != nil {
			return d.errorAt(n, "%q is not a whole number", n.Value)
		}
		v.SetInt(i)
	default:
		v.SetString(n.Value)
	}
	return nil
}
