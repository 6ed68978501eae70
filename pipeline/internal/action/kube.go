package action

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Key is a namespace and a name.
type Key struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// KeyOf names an object.
func KeyOf(obj client.Object) Key { return Key{obj.GetNamespace(), obj.GetName()} }

// RefOf names an unstructured object, or one of Kubernetes' own types.
func RefOf(obj client.Object) access.Ref {
	kind, err := apiutil.GVKForObject(obj, scheme.Scheme)
	if err != nil {
		kind = obj.GetObjectKind().GroupVersionKind()
	}
	return access.Ref{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
	}
}

func get[T any, P access.Pointer[T]](ctx context.Context, s *access.Systems, key Key) (P, error) {
	return access.Get[T, P](ctx, s.Kube, client.ObjectKey(key))
}

// read returns a nil object and no error if the object is gone.
func read(ctx context.Context, s *access.Systems, ref access.Ref) (*unstructured.Unstructured, error) {
	obj, err := ref.Get(ctx, s.Kube)
	if err != nil {
		return nil, client.IgnoreNotFound(fmt.Errorf("reading %s %s: %w", ref.Kind, ref.Name, err))
	}
	return obj, nil
}

// keep saves an object in a form that kubectl takes back.
func keep(save Save, obj client.Object) error {
	ref := RefOf(obj)
	obj = obj.DeepCopyObject().(client.Object)
	obj.GetObjectKind().SetGroupVersionKind(ref.GroupVersionKind())
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
	data, err := yaml.Marshal(obj)
	if err != nil {
		return fmt.Errorf("saving %s: %w", obj.GetName(), err)
	}
	return save(path.Join(ref.Kind, ref.Namespace, ref.Name)+".yaml", bytes.NewReader(data))
}

// saving saves an object, and then changes it.
func saving(obj client.Object, change func() error) Apply {
	return func(save Save) error {
		if err := keep(save, obj); err != nil {
			return err
		}
		return change()
	}
}

// patch saves an object, and sends the server what edit changes in it.
func patch(ctx context.Context, c client.Client, obj client.Object, edit func()) Apply {
	return saving(obj, func() error {
		before := obj.DeepCopyObject().(client.Object)
		edit()
		return c.Patch(ctx, obj, client.MergeFrom(before))
	})
}

func annotate(obj metav1.Object, key, value string) {
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{key: value}))
}

// kubectl is a command about one object, of whatever group.
func kubectl(s *access.Systems, verb string, ref access.Ref, more ...string) string {
	resource := strings.ToLower(ref.GroupVersionKind().GroupKind().String())
	args := []string{verb, resource}
	if ref.Namespace != "" {
		args = append(args, "-n", ref.Namespace)
	}
	args = append(args, ref.Name)
	return s.Kubectl(append(args, more...)...)
}
