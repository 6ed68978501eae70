package access

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Object names a Kubernetes object, or something outside the cluster such as a VM.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Subject is the object as a finding names it: NAME, or NAMESPACE/NAME.
func (o Object) Subject() string {
	if o.Namespace == "" {
		return o.Name
	}
	return o.Namespace + "/" + o.Name
}

func (o Object) String() string { return o.Kind + " " + o.Subject() }

// Ref names an object, in the version that the server prefers.
type Ref struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid,omitempty"`
}

// Key is its namespace and name.
func (r Ref) Key() client.ObjectKey { return client.ObjectKey{Namespace: r.Namespace, Name: r.Name} }

// Object leaves out its version and its UID.
func (r Ref) Object() Object { return Object{r.Kind, r.Namespace, r.Name} }

// Get reads it as it is now.
func (r Ref) Get(ctx context.Context, c client.Reader) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(r.GroupVersionKind())
	return obj, c.Get(ctx, r.Key(), obj)
}

// Reread reads an object's metadata as it is now.
func (r Ref) Reread(ctx context.Context, c client.Reader) (*metav1.PartialObjectMetadata, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(r.GroupVersionKind())
	if err := c.Get(ctx, r.Key(), object); err != nil {
		return nil, fmt.Errorf("reading %s: %w", r.Object(), err)
	}
	return object, nil
}

// GroupVersionKind is its type.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}
