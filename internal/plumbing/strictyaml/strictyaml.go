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

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// The limits are far above real use.
const (
	// MaxBytes is the size of a file.
	MaxBytes = 1 << 20
	// maxNodes and maxText bound what aliases can expand to.
	maxNodes = 100_000
	maxText  = 8 * MaxBytes
	maxDepth = 50
)

// Place is where a value was written. A struct that embeds it has it filled in.
type Place struct {
	File string
	Line int
}

func (p *Place) setPlace(at Place) { *p = at }

// Errorf is an error that begins with the place.
func (p Place) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, fmt.Errorf(format, args...))
}

// Load fills the struct that into points to. Each struct that has a Validate method is checked by it.
func Load[T any](path string, into *T) error {
	data, err := text.ReadFile(path, MaxBytes)
	if err != nil {
		return err
	}
	return Decode(path, data, into)
}

// Decode is Load for a file that has been read.
func Decode[T any](path string, data []byte, into *T) error {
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
	path               string
	nodes, text, depth int
}

func (d *decoder) errorAt(n *yaml.Node, format string, args ...any) error {
	return Place{d.path, n.Line}.Errorf(format, args...)
}

// enter counts a node against the limits. The caller lowers the depth again.
func (d *decoder) enter(n *yaml.Node) error {
	d.nodes, d.text, d.depth = d.nodes+1, d.text+len(n.Value), d.depth+1
	switch {
	case d.nodes > maxNodes:
		return d.errorAt(n, "aliases expand to more than %d values", maxNodes)
	case d.text > maxText:
		return d.errorAt(n, "aliases expand to more than %d bytes", maxText)
	case d.depth > maxDepth:
		return d.errorAt(n, "values or aliases are nested more than %d deep", maxDepth)
	}
	return nil
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value) error {
	defer func() { d.depth-- }()
	if err := d.enter(n); err != nil {
		return err
	}
	if placed, ok := v.Addr().Interface().(interface{ setPlace(Place) }); ok {
		placed.setPlace(Place{d.path, n.Line})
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
			if cmp.Or(item.Alias, item).Tag == "!!null" {
				return d.errorAt(item, "this item of the list is empty")
			}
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
	var fields [][]int
	// The fields of an embedded struct are keys of the same mapping.
	for _, field := range reflect.VisibleFields(v.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			keys, fields = append(keys, name), append(fields, field.Index)
		}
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
			err := d.enter(source)
			if err == nil {
				// What is merged need not be valid by itself.
				err = d.mapping(cmp.Or(source.Alias, source), v)
			}
			if d.depth--; err != nil {
				return err
			}
		}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		i := slices.Index(keys, key.Value)
		switch {
		case key.Tag == "!!merge", strings.HasPrefix(key.Value, "x-"): // An x- key is a place for anchors.
			continue
		case i < 0:
			return d.errorAt(key, "%w", text.Unknown("key", key.Value, keys))
		case slices.Contains(seen, key.Value):
			return d.errorAt(key, "key %q is given twice", key.Value)
		}
		seen = append(seen, key.Value)
		if err := d.decode(pair[1], v.FieldByIndex(fields[i])); err != nil {
			return err
		}
	}
	return nil
}

// scalar goes by the field's type, not the YAML tag, so quoting changes nothing.
func (d *decoder) scalar(n *yaml.Node, v reflect.Value) error {
	if n.Kind != yaml.ScalarNode {
		return d.errorAt(n, "expected a single value; put quotes around one that begins with { or [, or begin a block of text with |")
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
