// Package custom reads every custom resource that the caller may list, and what each says of its own health.
package custom

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// Reads is what a rule needs in order to call Unwell, and then some more. The custom resources themselves are in no role.
func Reads(more ...string) []string {
	return access.MetricsReads(append(more, "customresourcedefinitions.apiextensions.k8s.io")...)
}

// Resource is a custom resource whose status shows a fault.
type Resource struct {
	access.Record
	Fault
}

const (
	// manyKinds is more lists than doctor's first burst of requests has room for.
	manyKinds = 80
	// listLimit keeps one kind, such as one whose conversion hangs, from using up the look.
	listLimit = 5 * time.Second
)

type definition = access.Custom[access.Definition]

// Unwell also puts every custom resource in the view's ledger.
var Unwell = access.FromCluster(func(ctx context.Context, v *access.View) ([]Resource, error) {
	definitions, err := access.Definitions(v)
	if err != nil {
		return nil, err
	}
	if len(definitions) > manyKinds {
		metrics, _ := access.APIServerMetrics(v) // Without the counts, every kind is listed.
		stored := metrics.Stored()
		definitions = rule.Where(definitions, func(d definition) bool {
			count, counted := stored[schema.ParseGroupResource(d.Name)]
			return !counted || count != 0
		})
	}
	refused, _ := rule.Gather(definitions, func(d definition) ([]string, error) {
		if v.MayList(schema.ParseGroupResource(d.Name)) {
			return nil, nil
		}
		return []string{d.Name}, nil
	})
	found, err := rule.Gather(definitions, func(d definition) ([]Resource, error) {
		if slices.Contains(refused, d.Name) {
			return nil, nil
		}
		found, err := read(ctx, v, d)
		if access.UnlessCaptured(err) != nil {
			return found, plan.Unseen(fmt.Sprintf("%s: %v", d.Name, err))
		} else if err != nil {
			return found, plan.Unseen("the custom resources that the capture defines and does not have")
		}
		return found, nil
	})
	if len(refused) > 0 {
		err = errors.Join(err, plan.Unseen("the custom resources that you may not list: "+text.Some(refused)))
	}
	return found, err
})

// read asks for the version that is stored, which as a rule needs no conversion.
func read(ctx context.Context, v *access.View, d definition) (found []Resource, _ error) {
	spec := d.Fields.Spec
	served := rule.Where(spec.Versions, func(version access.DefinedVersion) bool { return version.Served })
	if len(served) == 0 {
		return nil, nil
	}
	version := served[max(slices.IndexFunc(served, func(version access.DefinedVersion) bool { return version.Storage }), 0)]
	if hook := spec.Conversion.Webhook; hook != nil && hook.ClientConfig.Service != nil && len(spec.Versions) > 1 && v.Capture == nil {
		serving, err := v.Serving()
		if err != nil {
			return nil, err
		}
		if !serving[client.ObjectKey{Namespace: hook.ClientConfig.Service.Namespace, Name: hook.ClientConfig.Service.Name}] {
			return nil, errors.New("its conversion webhook has no ready endpoint")
		}
	}
	kind := schema.GroupVersionKind{Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind}
	if root := version.Schema.OpenAPIV3Schema; !root.Open && root.Properties.Status == nil && v.Capture == nil {
		return nil, v.NoteAll(kind.GroupKind(), "")
	}
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := access.Each(ctx, v.Kube, list, func(object *unstructured.Unstructured) {
		v.Note(kind, object)
		record := access.RecordOf(kind, object)
		if fault, faulty := faultOf(object, record, version.Subresources.Status != nil); faulty {
			found = append(found, Resource{record, fault})
		}
	}, access.MostNoted, client.Limit(250))
	return found, err
}
