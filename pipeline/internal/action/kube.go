package action

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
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

func get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, s *access.Systems, key Key) (client.Client, P, error) {
	c, err := s.Kube()
	if err != nil {
		return nil, nil, err
	}
	obj := P(new(T))
	if err := c.Get(ctx, client.ObjectKey(key), obj); err != nil {
		return c, nil, fmt.Errorf("reading %s: %w", path.Join(key.Namespace, key.Name), err)
	}
	return c, obj, nil
}

// read returns a nil object and no error if the object is gone.
func read(ctx context.Context, s *access.Systems, ref access.Ref) (client.Client, *unstructured.Unstructured, error) {
	c, err := s.Kube()
	if err != nil {
		return nil, nil, err
	}
	obj, err := ref.Get(ctx, c)
	if client.IgnoreNotFound(err) != nil {
		return nil, nil, fmt.Errorf("reading %s %s: %w", ref.Kind, ref.Name, err)
	}
	if err != nil {
		return c, nil, nil
	}
	return c, obj, nil
}

// keep saves an object in a form that kubectl takes back.
func keep(c client.Client, save Save, obj client.Object) error {
	kind, err := apiutil.GVKForObject(obj, c.Scheme())
	if err != nil {
		return fmt.Errorf("saving %s: %w", obj.GetName(), err)
	}
	obj = obj.DeepCopyObject().(client.Object)
	obj.GetObjectKind().SetGroupVersionKind(kind)
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
	data, err := yaml.Marshal(obj)
	if err != nil {
		return fmt.Errorf("saving %s: %w", obj.GetName(), err)
	}
	return save(path.Join(kind.Kind, obj.GetNamespace(), obj.GetName())+".yaml", bytes.NewReader(data))
}

// patch saves an object, and sends the server what edit changes in it.
func patch[T client.Object](ctx context.Context, c client.Client, save Save, obj T, edit func(T)) error {
	if err := keep(c, save, obj); err != nil {
		return err
	}
	before := obj.DeepCopyObject().(client.Object)
	edit(obj)
	return c.Patch(ctx, obj, client.MergeFrom(before))
}

func annotate(obj metav1.Object, key, value string) {
	annotations := obj.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	obj.SetAnnotations(annotations)
}

// kubectl is a command about one object, of whatever group.
func kubectl(s *access.Systems, verb string, ref access.Ref, more ...string) string {
	resource := strings.ToLower(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind().String())
	args := []string{verb, resource}
	if ref.Namespace != "" {
		args = append(args, "-n", ref.Namespace)
	}
	args = append(args, ref.Name)
	return s.Kubectl(append(args, more...)...)
}
