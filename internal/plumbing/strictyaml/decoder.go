package strictyaml

import (
	"cmp"
	"encoding"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Extensible is a struct that has more keys than fields, such as those of a list of plug-ins.
type Extensible interface {
	// MoreKeys lists those keys.
	MoreKeys() []string
	// Field is where the value of one of them goes. It must be settable.
	Field(key string) reflect.Value
}

type decoder struct {
	path string
	// noneEmpty is set within a field that has the tag empty.
	noneEmpty bool
}

func (d *decoder) errorAt(n *yaml.Node, format string, args ...any) error {
	return Place{d.path, n.Line}.Errorf(format, args...)
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value) error {
	target := v.Addr().Interface()
	if duration, ok := target.(*time.Duration); ok {
		return d.decode(n, reflect.ValueOf((*Duration)(duration)).Elem())
	}
	if placed, ok := target.(interface{ setPlace(Place) }); ok {
		placed.setPlace(Place{d.path, n.Line})
	}
	if n.Kind == yaml.AliasNode {
		return d.decode(n.Alias, v)
	}
	if n.Tag == "!!null" {
		return nil
	}
	// A struct that can be read from text and also has keys can be written either way.
	hasKeys := n.Kind == yaml.MappingNode && v.Kind() == reflect.Struct && len(fieldsOf(v.Type()).keys) > 0
	if _, ok := target.(encoding.TextUnmarshaler); ok && !hasKeys {
		return d.scalar(n, v)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.decode(n, v.Elem())
	case reflect.Struct:
		return d.validStruct(n, v)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		return d.mapping(n, func(key, value *yaml.Node) error { return d.entry(key, value, v) })
	case reflect.Slice:
		return d.list(n, v)
	case reflect.Interface:
		return d.untyped(n, v)
	default:
		return d.scalar(n, v)
	}
}

func (d *decoder) validStruct(n *yaml.Node, v reflect.Value) error {
	err := d.mapping(n, func(key, value *yaml.Node) error { return d.field(key, value, v) })
	if err != nil {
		return err
	}
	return d.validate(n, v)
}

func (d *decoder) validate(n *yaml.Node, v reflect.Value) error {
	whole, validates := v.Interface().(interface{ Validate() error })
	if !validates {
		return nil
	}
	if err := whole.Validate(); err != nil {
		return d.errorAt(n, "%w", err)
	}
	return nil
}

func (d *decoder) list(n *yaml.Node, v reflect.Value) error {
	if n.Kind != yaml.SequenceNode {
		return d.errorAt(n, "expected a list")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		if cmp.Or(item.Alias, item).Tag == "!!null" || d.noneEmpty && isBlank(item) {
			return d.errorAt(item, "this item of the list is empty")
		}
		if err := d.decode(item, v.Index(i)); err != nil {
			return err
		}
	}
	return d.validate(n, v)
}

// mapping calls set for each key and its value. Merged keys go first, so that the mapping's own keys win.
func (d *decoder) mapping(n *yaml.Node, set func(key, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode {
		return d.errorAt(n, "expected keys and values")
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Tag != "!!merge" {
			continue
		}
		sources := []*yaml.Node{pair[1]}
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		for _, source := range slices.Backward(sources) {
			// What is merged need not be valid by itself, so it is not validated.
			if err := d.mapping(cmp.Or(source.Alias, source), set); err != nil {
				return err
			}
		}
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			continue
		}
		if seen[key.Value] && !holdsAnchors(key) {
			return d.errorAt(key, "key %q is given twice", key.Value)
		}
		seen[key.Value] = true
		if err := set(key, value); err != nil {
			return err
		}
	}
	return nil
}

// holdsAnchors reports whether a struct ignores the key.
func holdsAnchors(key *yaml.Node) bool { return strings.HasPrefix(key.Value, "x-") }

func (d *decoder) field(key, value *yaml.Node, v reflect.Value) error {
	if holdsAnchors(key) {
		return nil
	}
	fields := fieldsOf(v.Type())
	keys := fields.keys
	if i := slices.Index(keys, key.Value); i >= 0 {
		field := v.Type().FieldByIndex(fields.indexes[i])
		return d.guarded(key, value, v.FieldByIndex(fields.indexes[i]), field.Tag.Get("empty"))
	}
	if extensible, ok := v.Addr().Interface().(Extensible); ok {
		if slices.Contains(extensible.MoreKeys(), key.Value) {
			return d.decode(value, extensible.Field(key.Value))
		}
		keys = slices.Concat(keys, extensible.MoreKeys())
	}
	return d.errorAt(key, "%w", text.Unknown("key", key.Value, keys))
}

// guarded decodes a field whose empty value, as an unset variable leaves it in a template, may turn a protection off.
// The tag empty:"refuse" refuses such a value, and any within it. The tag empty:"refuse-within" refuses only those within.
func (d *decoder) guarded(key, value *yaml.Node, v reflect.Value, tag string) error {
	target := cmp.Or(value.Alias, value)
	emptyList := target.Kind == yaml.SequenceNode && len(target.Content) == 0
	if d.noneEmpty && emptyList || (d.noneEmpty || tag == "refuse") && isBlank(value) {
		return d.errorAt(key, "%s is empty: give it a value, or leave the key out", key.Value)
	}
	if tag != "" && !d.noneEmpty {
		d.noneEmpty = true
		defer func() { d.noneEmpty = false }()
	}
	return d.decode(value, v)
}

func isBlank(n *yaml.Node) bool {
	n = cmp.Or(n.Alias, n)
	return n.Tag == "!!null" || n.Kind == yaml.ScalarNode && strings.TrimSpace(n.Value) == ""
}

func (d *decoder) entry(key, value *yaml.Node, v reflect.Value) error {
	name := reflect.New(v.Type().Key()).Elem()
	if err := d.decode(key, name); err != nil {
		return err
	}
	if cmp.Or(value.Alias, value).Tag == "!!null" {
		return d.errorAt(key, "key %q has no value", key.Value)
	}
	element := reflect.New(v.Type().Elem()).Elem()
	if err := d.decode(value, element); err != nil {
		return err
	}
	v.SetMapIndex(name, element)
	return nil
}

type structFields struct {
	keys    []string
	indexes [][]int
}

// knownFields maps a struct's type to its structFields.
var knownFields sync.Map

// fieldsOf counts the fields of an embedded struct as keys of the same mapping.
func fieldsOf(t reflect.Type) structFields {
	if known, ok := knownFields.Load(t); ok {
		return known.(structFields)
	}
	var fields structFields
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			fields.keys = append(fields.keys, name)
			fields.indexes = append(fields.indexes, field.Index)
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// untyped fills an empty interface with what encoding/json would give it, for values whose schema is not known here.
func (d *decoder) untyped(n *yaml.Node, v reflect.Value) error {
	var shape reflect.Type
	switch n.ShortTag() {
	case "!!map":
		shape = reflect.TypeFor[map[string]any]()
	case "!!seq":
		shape = reflect.TypeFor[[]any]()
	case "!!bool":
		shape = reflect.TypeFor[bool]()
	case "!!int", "!!float":
		shape = reflect.TypeFor[float64]()
	default:
		shape = reflect.TypeFor[string]()
	}
	value := reflect.New(shape).Elem()
	if err := d.decode(n, value); err != nil {
		return err
	}
	v.Set(value)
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
	case reflect.Int, reflect.Int32, reflect.Int64:
		i, err := strconv.ParseInt(n.Value, 10, v.Type().Bits())
		if err != nil {
			return d.errorAt(n, "%q is not a whole number", n.Value)
		}
		v.SetInt(i)
	case reflect.Float64:
		f, err := strconv.ParseFloat(n.Value, 64)
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return d.errorAt(n, "%q is not a number", n.Value)
		}
		v.SetFloat(f)
	default:
		v.SetString(n.Value)
	}
	return nil
}
