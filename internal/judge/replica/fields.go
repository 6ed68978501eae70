package replica

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// fields is a part of an object. A capture's objects are edited as JSON, since Go's types would drop or add fields of other versions.
// A part that is missing is nil, which can be read and deleted from.
type fields = map[string]any

func at(f fields, path ...string) fields {
	value, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	part, _ := value.(fields)
	return part
}

func word(f fields, path ...string) string {
	value, _, _ := unstructured.NestedString(f, path...)
	return value
}

// each lists the objects in a list.
func each(f fields, path ...string) (parts []fields) {
	value, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	list, _ := value.([]any)
	for _, element := range list {
		if part, ok := element.(fields); ok {
			parts = append(parts, part)
		}
	}
	return parts
}

// ensure makes a part that is missing.
func ensure(f fields, name string) fields {
	if at(f, name) == nil {
		f[name] = fields{}
	}
	return at(f, name)
}

func push(f fields, name string, element fields) {
	list, _ := f[name].([]any)
	f[name] = append(list, element)
}

func drop(f fields, names ...string) {
	for _, name := range names {
		delete(f, name)
	}
}

// podSpec is nil for an object that has no pod.
func (d *draft) podSpec() fields {
	if path, has := podSpecAt[d.kind]; has {
		return at(d.Object, path...)
	}
	return nil
}
