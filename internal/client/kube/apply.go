package kube

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/template"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// Render fills in a manifest template that ships with the program, and so panics on a bad one.
// Templates can call quote, which makes any text a YAML string, and base64.
func Render[T any](source string, values T) string {
	t := template.Must(template.New("").Funcs(template.FuncMap{
		"base64": base64.StdEncoding.EncodeToString,
		"quote":  func(s string) (string, error) { out, err := json.Marshal(s); return string(out), err },
	}).Parse(source))
	var out strings.Builder
	if err := t.Execute(&out, values); err != nil {
		panic(err)
	}
	return out.String()
}

// Apply applies YAML documents in order. Namespaces and custom resources can be used as soon as it returns.
func Apply(ctx context.Context, c client.Client, owner, documents string) error {
	objects, err := manifest.Parse(documents)
	if err != nil {
		return err
	}
	var definitions []*unstructured.Unstructured
	for _, obj := range objects {
		if err := ApplyObject(ctx, c, owner, obj); err != nil {
			return err
		}
		switch obj.GetKind() {
		case "CustomResourceDefinition":
			definitions = append(definitions, obj)
		case "Namespace":
			account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetName(), Name: "default"}}
			if err := client.IgnoreAlreadyExists(c.Create(ctx, account)); err != nil {
				return fmt.Errorf("create the default account of namespace %s: %w", obj.GetName(), err)
			}
		}
	}
	for _, crd := range definitions {
		if err := poll.Until(ctx, func(ctx context.Context) error { return serve(ctx, c, crd) }); err != nil {
			return fmt.Errorf("wait for %s: %w", crd.GetName(), err)
		}
	}
	return nil
}

// ApplyObject applies one object on the server, taking over its fields from other managers.
func ApplyObject(ctx context.Context, c client.Client, owner string, obj *unstructured.Unstructured) error {
	err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner(owner), client.ForceOwnership)
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return nil
}

// serve backdates an established definition, since the API server holds every
// create for two seconds after that, for the sake of replicas that a run does not have.
func serve(ctx context.Context, c client.Client, crd *unstructured.Unstructured) error {
	if err := c.Get(ctx, client.ObjectKeyFromObject(crd), crd); err != nil {
		return err
	}
	var definition struct {
		Spec struct {
			Group string
			Names struct{ Kind string }
		}
		Status struct{ Conditions []metav1.Condition }
	}
	if err := manifest.Convert(crd, &definition); err != nil {
		return err
	}
	for i, condition := range definition.Status.Conditions {
		if condition.Type != "Established" || condition.Status != metav1.ConditionTrue {
			continue
		}
		if time.Since(condition.LastTransitionTime.Time) < time.Minute/2 {
			if err := backdate(ctx, c, crd, i); err != nil {
				return err
			}
		}
		mapping, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: definition.Spec.Group, Kind: definition.Spec.Names.Kind})
		if err != nil {
			return err
		}
		// The first request starts the kind's cache. If that were a controller's watch, it would be told to come back in a second.
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(mapping.GroupVersionKind)
		return c.List(ctx, &list, client.Limit(1))
	}
	return errors.New("not established")
}

// backdate says that one of an object's conditions last changed a minute ago.
func backdate(ctx context.Context, c client.Client, obj client.Object, condition int) error {
	path := fmt.Sprintf("/status/conditions/%d/lastTransitionTime", condition)
	minuteAgo := metav1.NewTime(time.Now().Add(-time.Minute))
	patch, err := json.Marshal([]jsonpatch.Operation{{Operation: "replace", Path: path, Value: minuteAgo}})
	if err != nil {
		return fmt.Errorf("encode the patch of %s: %w", obj.GetName(), err)
	}
	return c.Status().Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch))
}
