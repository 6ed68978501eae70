// Package manifest reads and writes streams of Kubernetes YAML documents.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Parse returns the objects in their order.
func Parse(documents string) ([]*unstructured.Unstructured, error) {
	if err := new(strictyaml.Expansion).Add(documents); err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(documents), 4096)
	for n := 1; ; n++ {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON(raw); err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
		if !obj.IsList() {
			objects = append(objects, obj)
			continue
		}
		list, err := obj.ToList()
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
		for i := range list.Items {
			objects = append(objects, &list.Items[i])
		}
	}
}

// Join is the inverse of Parse.
func Join(objects []*unstructured.Unstructured) (string, error) {
	documents := make([]string, len(objects))
	for i, obj := range objects {
		data, err := yaml.Marshal(obj.Object)
		if err != nil {
			return "", fmt.Errorf("encode %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		documents[i] = string(data)
	}
	return strings.Join(documents, "---\n"), nil
}

// Convert reads the fields of obj that T declares.
func Convert[T any](obj *unstructured.Unstructured, into *T) error {
	data, err := obj.MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
