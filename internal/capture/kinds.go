package capture

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
)

// The kinds that this package and its users ask for by name.
var (
	Namespaces  = schema.GroupKind{Kind: "Namespace"}
	Nodes       = schema.GroupKind{Kind: "Node"}
	Pods        = schema.GroupKind{Kind: "Pod"}
	Secrets     = schema.GroupKind{Kind: "Secret"}
	Definitions = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	APIServices = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// builtIn has Kubernetes' own kinds by their plurals, each in its most stable version.
var builtIn = sync.OnceValue(func() map[string]schema.GroupVersionKind {
	kinds := map[string]schema.GroupVersionKind{
		"customresourcedefinitions": Definitions.WithVersion("v1"), "apiservices": APIServices.WithVersion("v1"),
	}
	for kind := range scheme.Scheme.AllKnownTypes() {
		// These two groups only repeat kinds of other groups.
		if kind.Group == "extensions" || kind.Group == "events.k8s.io" || strings.HasSuffix(kind.Kind, "List") {
			continue
		}
		plural := guessPlural(kind)
		if known, found := kinds[plural]; !found || version.CompareKubeAwareVersionStrings(kind.Version, known.Version) > 0 {
			kinds[plural] = kind
		}
	}
	return kinds
})

func guessPlural(kind schema.GroupVersionKind) string {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.Resource
}

// renamed has the versions that Kubernetes no longer serves, and that a later one replaced with the same fields.
var renamed = map[string]string{
	"policy/v1beta1 PodDisruptionBudget":                              "v1",
	"batch/v1beta1 CronJob":                                           "v1",
	"autoscaling/v2beta2 HorizontalPodAutoscaler":                     "v2",
	"discovery.k8s.io/v1beta1 EndpointSlice":                          "v1",
	"node.k8s.io/v1beta1 RuntimeClass":                                "v1",
	"scheduling.k8s.io/v1beta1 PriorityClass":                         "v1",
	"storage.k8s.io/v1beta1 CSIStorageCapacity":                       "v1",
	"flowcontrol.apiserver.k8s.io/v1beta1 FlowSchema":                 "v1",
	"flowcontrol.apiserver.k8s.io/v1beta2 FlowSchema":                 "v1",
	"flowcontrol.apiserver.k8s.io/v1beta3 FlowSchema":                 "v1",
	"flowcontrol.apiserver.k8s.io/v1beta3 PriorityLevelConfiguration": "v1",
}

func current(kind schema.GroupVersionKind) schema.GroupVersionKind {
	if successor, found := renamed[kind.GroupVersion().String()+" "+kind.Kind]; found {
		kind.Version = successor
	}
	return kind
}
