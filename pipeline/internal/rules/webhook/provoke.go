package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/admission"
)

// provokeCall has the API server call the backend, with a request that stores nothing: a dry run, or for a conversion a read.
// It sends only what the caller has the right to send. failure is the API server's error about that call.
func (b *backend) provokeCall(ctx context.Context) (sent bool, failure error) {
	if b.converts() {
		return b.readEachVersion(ctx)
	}
	for _, hook := range b.hooks {
		for _, request := range b.trials(hook) {
			object := b.example(ctx, hook, request)
			if object == nil {
				continue
			}
			var err error
			if request.Operation == admissionv1.Update {
				err = b.Kube.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll)
			} else {
				err = b.Kube.Create(ctx, object, client.DryRunAll)
			}
			if err != nil && b.failedIn(err.Error()) {
				return true, err
			}
			// Another webhook, a quota or validation may have ended the request before this one was called.
			if err == nil || strings.Contains(err.Error(), fmt.Sprintf("admission webhook %q denied", hook.Name)) {
				return true, nil
			}
			sent = true
		}
	}
	return sent, nil
}

// trials lists the first few kinds of request that a webhook's rules name. A ConfigMap stands for any resource.
func (b *backend) trials(hook admissionv1.ValidatingWebhook) (requests []admission.Request) {
	const most = 4
	for _, r := range hook.Rules {
		for _, name := range r.Resources {
			resource := schema.GroupVersionResource{Group: strings.Trim(r.APIGroups[0], "*"), Resource: name}
			if strings.HasPrefix(name, "*") {
				resource.Resource = "configmaps"
			}
			kind, err := b.Kube.RESTMapper().KindFor(resource)
			// A Secret would have to be read first.
			if err != nil || name == "secrets" {
				continue
			}
			for _, operation := range []admissionv1.OperationType{admissionv1.Update, admissionv1.Create} {
				if slices.Contains(r.Operations, operation) || slices.Contains(r.Operations, admissionv1.OperationAll) {
					request := admission.Request{Operation: operation, Resource: kind.GroupVersion().WithResource(resource.Resource), Kind: kind.Kind}
					requests = append(requests, request)
				}
			}
		}
	}
	return requests[:min(len(requests), most)]
}

// example finds an object with which the request would be sent to the webhook, or nil. For a creation it gets a new name.
func (b *backend) example(ctx context.Context, hook admissionv1.ValidatingWebhook, request admission.Request) client.Object {
	verb := "create"
	if request.Operation == admissionv1.Update {
		verb = "patch"
	}
	if !b.May(ctx, verb, request.Resource.GroupResource(), "") {
		return nil
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(request.Resource.GroupVersion().WithKind(request.Kind + "List"))
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(hook.ObjectSelector, &metav1.LabelSelector{}))
	if err != nil || b.Kube.List(ctx, list, client.Limit(200), client.MatchingLabelsSelector{Selector: selector}) != nil {
		return nil
	}
	namespaces, _ := access.Namespaces(b.View) // Without them the API server's counters still tell whether the webhook was called.
	if request.Operation == admissionv1.Create {
		list.Items = append(list.Items, b.madeUp(request, hook.ObjectSelector, namespaces)...)
	}
	for _, object := range list.Items {
		request.Object, request.Namespace = &object, nil
		if i := slices.IndexFunc(namespaces, func(n *corev1.Namespace) bool { return n.Name == object.GetNamespace() }); i >= 0 {
			request.Namespace = namespaces[i]
		}
		matches, unknown := admission.Matches(ctx, hook, request)
		if !matches && unknown == nil || object.GetDeletionTimestamp() != nil {
			continue
		}
		var pod corev1.Pod
		switch {
		case request.Operation == admissionv1.Update:
		case request.Kind == "Pod" && manifest.Convert(&object, &pod) == nil:
			return admission.Resubmission(&pod)
		default:
			object.SetName("")
			object.SetGenerateName("relapse-")
			object.SetResourceVersion("")
			object.SetManagedFields(nil)
		}
		return &object
	}
	return nil
}

// leastSpecs get these kinds past validation, which comes before a validating webhook. Many others need no field.
var leastSpecs = map[string]string{
	"Ingress": `{"spec": {"defaultBackend": {"service": {"name": "none", "port": {"number": 80}}}}}`,
	"Pod":     `{"spec": {"containers": [{"name": "none", "image": "none.invalid/none"}]}}`,
	"Service": `{"spec": {"clusterIP": "None"}}`,
}

// madeUp is the least object of a request's kind in each namespace, for a cluster that has no object to copy.
func (b *backend) madeUp(request admission.Request, selector *metav1.LabelSelector, in []*corev1.Namespace) []unstructured.Unstructured {
	var least unstructured.Unstructured
	if err := json.Unmarshal([]byte(cmp.Or(leastSpecs[request.Kind], "{}")), &least.Object); err != nil {
		return nil
	}
	least.SetGroupVersionKind(request.Resource.GroupVersion().WithKind(request.Kind))
	if selector != nil {
		least.SetLabels(selector.MatchLabels)
	}
	if namespaced, _ := b.Kube.IsObjectNamespaced(&least); !namespaced { // The kind came from the same mapper.
		return []unstructured.Unstructured{least}
	}
	var objects []unstructured.Unstructured
	for _, namespace := range in {
		if namespace.DeletionTimestamp == nil {
			least.SetNamespace(namespace.Name)
			objects = append(objects, *least.DeepCopy())
		}
	}
	return objects
}

// readEachVersion makes the API server convert a stored object.
func (b *backend) readEachVersion(ctx context.Context) (sent bool, failure error) {
	resource := schema.ParseGroupResource(b.owner.Name)
	kinds, err := b.Kube.RESTMapper().KindsFor(resource.WithVersion(""))
	if err != nil || !b.May(ctx, "list", resource, "") {
		return false, nil
	}
	for _, kind := range kinds {
		answer := b.readOne(ctx, kind.GroupVersion().WithResource(resource.Resource))
		if answer.Err != nil && strings.Contains(answer.Err.Error(), "conversion webhook for") {
			return true, answer.Err
		}
	}
	return true, nil
}

// readOne ends with a get, which goes to etcd. A list comes from the API server's cache, whose objects have been converted already.
func (b *backend) readOne(ctx context.Context, resource schema.GroupVersionResource) access.Answer {
	root := "/apis/" + resource.GroupVersion().String()
	listed := b.Fetch(ctx, longestProbe, path.Join(root, resource.Resource), "limit", "1")
	var list metav1.PartialObjectMetadataList
	if listed.Err != nil || json.Unmarshal([]byte(listed.Body), &list) != nil || len(list.Items) == 0 {
		return listed
	}
	first := list.Items[0]
	if !b.May(ctx, "get", resource.GroupResource(), first.Namespace) {
		return listed
	}
	if first.Namespace != "" {
		root = path.Join(root, "namespaces", first.Namespace)
	}
	return b.Fetch(ctx, longestProbe, path.Join(root, resource.Resource, first.Name))
}
