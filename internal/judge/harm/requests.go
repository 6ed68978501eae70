package harm

import (
	"cmp"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes/scheme"
)

// request is a write that could be sent to the API server.
type request struct {
	admission.Attributes
	namespace, object party
}

func (r request) String() string {
	description := "a request to " + strings.ToLower(string(r.GetOperation())) + " " + path.Join(r.GetResource().Resource, r.GetSubresource())
	if r.GetNamespace() != "" {
		description += " in " + r.namespace.name
	}
	if r.object.name != "" {
		description += " for " + r.object.name
	}
	return description
}

// requestsFor has one request of each sort that a gate's rules and selectors tell apart, and those of its other versions.
// Unless the gate has been edited, it has only those whose labels have.
func (c *comparison) requestsFor(g gate, versions []gate, edited bool) iter.Seq[request] {
	var ofNamespaces, ofObjects []*metav1.LabelSelector
	for _, each := range append([]gate{g}, versions...) {
		for _, filter := range each.filters {
			ofNamespaces, ofObjects = append(ofNamespaces, filter.NamespaceSelector), append(ofObjects, filter.ObjectSelector)
		}
	}
	namespaces, workloads := c.namespaceParties(ofNamespaces), c.workloadParties()
	objects := imagined(ofObjects, slices.Concat(slices.Collect(maps.Values(workloads))...), party.isOwn)
	return func(yield func(request) bool) {
		for _, t := range c.targetsOf(g) {
			places := namespaces
			if t.clusterScoped {
				places = []party{{}}
			}
			for _, namespace := range places {
				sent := objects
				if t.Resource == "pods" {
					sent = slices.Concat(objects, workloads[namespace.ref.Name])
				}
				for _, o := range sent {
					if !edited && !namespace.relabelled && !o.relabelled {
						continue
					}
					for _, attributes := range t.requests(namespace.labels[whenDone][nameLabel]) {
						if g.hasRuleFor(attributes) && !yield(request{attributes, namespace, o}) {
							return
						}
					}
				}
			}
		}
	}
}

// target is what a request can be about.
type target struct {
	schema.GroupVersionResource
	kind, subresource string
	clusterScoped     bool
}

func (t target) requests(namespace string) (all []admission.Attributes) {
	senders := []user.Info{&user.DefaultInfo{Name: "somebody", Groups: []string{user.AllAuthenticated}}}
	if t.Resource == "pods" {
		// Exempting this controller exempts nearly every pod.
		senders = append(senders, accountUser(kubeRef("", "serviceaccounts", metav1.NamespaceSystem, "replicaset-controller")))
	}
	for _, operation := range []admission.Operation{admission.Create, admission.Update, admission.Delete, admission.Connect} {
		for _, sender := range senders {
			all = append(all, admission.NewAttributesRecord(nil, nil, t.GroupVersion().WithKind(t.kind), namespace, "sample",
				t.GroupVersionResource, t.subresource, operation, nil, false, sender))
		}
	}
	return all
}

// targetsOf are those that a gate's rules name. A * stands for each resource of the cluster.
func (c *comparison) targetsOf(g gate) (targets []target) {
	versions := map[schema.GroupResource]string{{Resource: "events"}: "v1", {Group: "coordination.k8s.io", Resource: "leases"}: "v1"}
	for resource, list := range c.healthy.resources {
		// The API server shows no webhook a write to admission's own objects.
		if resource.Group != admissionv1.GroupName {
			versions[resource] = cmp.Or(list.version, "v1")
		}
	}
	known := slices.SortedFunc(maps.Keys(versions), func(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) })
	for _, rule := range g.filters[0].ResourceRules {
		for _, group := range rule.APIGroups {
			for _, pattern := range rule.Resources {
				name, subresource, _ := strings.Cut(pattern, "/")
				resources := []schema.GroupResource{{Group: group, Resource: name}}
				if group == "*" || name == "*" {
					resources = slices.DeleteFunc(slices.Clone(known), func(r schema.GroupResource) bool {
						return group != "*" && group != r.Group || name != "*" && name != r.Resource
					})
				}
				for _, resource := range resources {
					for _, version := range rule.APIVersions {
						version = strings.Replace(version, "*", cmp.Or(versions[resource], "v1"), 1)
						targets = append(targets, c.newTarget(resource.WithVersion(version), strings.Trim(subresource, "*")))
					}
				}
			}
		}
	}
	return targets
}

func (c *comparison) newTarget(resource schema.GroupVersionResource, subresource string) target {
	t := target{GroupVersionResource: resource, subresource: subresource}
	for o := range c.healthy.of(resource.Group, resource.Resource) {
		t.clusterScoped, t.kind = o.Namespace == "", decode[metav1.TypeMeta](o).Kind
		break
	}
	// The items in a list of a built-in resource do not say their kind.
	for kind := range scheme.Scheme.KnownTypes(resource.GroupVersion()) {
		if plural, _ := meta.UnsafeGuessKindToResource(resource.GroupVersion().WithKind(kind)); plural == resource {
			t.kind = kind
		}
	}
	return t
}
