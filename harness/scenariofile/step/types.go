package step

import (
	"maps"
	"reflect"
	"slices"
)

// Group is a heading in the manual.
type Group string

// The groups.
const (
	general    Group = "General"
	kubernetes Group = "Kubernetes"
	etcd       Group = "etcd"
	vsphere    Group = "vSphere and NSX"
)

// Groups are in the manual's order.
var Groups = []Group{general, kubernetes, etcd, vsphere}

// definition is one type of step, whose key takes a value of type T.
type definition[T any] struct {
	key   string
	group Group
	// doc and example go into the manual and the schema. A test compiles the example.
	doc, example string
	// needs is the part of the platform that it always uses, if any.
	needs string
	// output says that it has one, for shows or as a finding's subject.
	output bool
	// judges reports whether it can fail with kit.Damage, and so can serve as an invariant. It may be nil.
	judges  func(T) bool
	compile func(c *Compiler, s Step, arguments T) Action
}

func always[T any](T) bool { return true }

// Type describes a type of step to the manual and the schema.
type Type struct {
	Key          string
	Group        Group
	Doc, Example string
	// Arguments is the type of the key's value.
	Arguments reflect.Type

	needs   string
	output  bool
	judges  func(Step) bool
	compile func(*Compiler, Step) Action
}

var (
	declared = map[string]Type{}
	// keys are those of declared, sorted.
	keys []string
)

// declare adds a type of step to the format. The type's own file calls it from init.
func declare[T any](d definition[T]) {
	declared[d.key] = Type{
		Key: d.key, Group: d.group, Doc: d.doc, Example: d.example, Arguments: reflect.TypeFor[T](),
		needs: d.needs, output: d.output,
		judges:  func(s Step) bool { return d.judges != nil && d.judges(argumentsOf[T](s, d.key)) },
		compile: func(c *Compiler, s Step) Action { return d.compile(c, s, argumentsOf[T](s, d.key)) },
	}
	keys = slices.Sorted(maps.Keys(declared))
}

// Types lists every type of step, by key.
func Types() []Type {
	all := make([]Type, len(keys))
	for i, key := range keys {
		all[i] = declared[key]
	}
	return all
}
