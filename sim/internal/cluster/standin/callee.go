package standin

import (
	"cmp"
	"fmt"
	"net"
	"net/url"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
)

const (
	definitionKind = "CustomResourceDefinition"
	apiServiceKind = "APIService"
)

// callerResources are those whose objects make the API server call somebody, by their kinds.
var callerResources = map[string]schema.GroupVersionResource{
	"ValidatingWebhookConfiguration": admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
	"MutatingWebhookConfiguration":   admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
	definitionKind:                   {Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
	apiServiceKind:                   {Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
}

// caller is the little that is kept of such an object. A definition can take a megabyte.
type caller struct {
	metav1.ObjectMeta
	kind         string
	definesGroup string
	callees      []callee
}

// calleeID stays the same while the same object calls the same place.
type calleeID struct {
	kind, name, hook string
	// It has either a service and its port, or the address of a URL.
	service cache.ObjectName
	port    int32
	address string
}

// callee is one admission webhook, conversion webhook or aggregated API.
type callee struct {
	calleeID
	bundle []byte
	// pointer is the JSON pointer to what has the caBundle, and for an admission webhook hookPointer is that to the webhook.
	pointer, hookPointer string
	conditions           []admissionv1.MatchCondition
	// Only an APIService has the rest.
	insecure  bool
	api       schema.GroupVersion
	available *metav1.Condition
}

func (id calleeID) String() string {
	switch id.kind {
	case apiServiceKind:
		return "the APIService " + id.name
	case definitionKind:
		return "the conversion webhook of " + id.name
	}
	return fmt.Sprintf("the webhook %s of %s %s", id.hook, id.kind, id.name)
}

// isAPIServer is true for a webhook that the API server hands on to an APIService.
func (id calleeID) isAPIServer() bool {
	return id.service == cache.NewObjectName(metav1.NamespaceDefault, "kubernetes")
}

// host is the name that the API server expects in the certificate.
func (id calleeID) host() string {
	if id.address == "" {
		return id.service.Name + "." + id.service.Namespace + ".svc"
	}
	host, _, _ := net.SplitHostPort(id.address) // It was joined here.
	return host
}

// toCaller is the informers' transform.
func toCaller(obj any) (any, error) {
	whole, isNew := obj.(*unstructured.Unstructured)
	if !isNew {
		return obj, nil
	}
	unstructured.RemoveNestedField(whole.Object, "spec", "versions")
	var fields struct {
		Webhooks []admissionv1.ValidatingWebhook
		Spec     struct {
			admissionv1.WebhookClientConfig
			Group, Version        string
			InsecureSkipTLSVerify bool
			Conversion            struct {
				Webhook struct {
					ClientConfig admissionv1.WebhookClientConfig
				}
			}
		}
		Status struct{ Conditions []metav1.Condition }
	}
	if err := manifest.Convert(whole, &fields); err != nil {
		return nil, fmt.Errorf("read %s %s: %w", whole.GetKind(), whole.GetName(), err)
	}
	c := &caller{
		kind:       whole.GetKind(),
		ObjectMeta: metav1.ObjectMeta{Name: whole.GetName(), UID: whole.GetUID(), ResourceVersion: whole.GetResourceVersion()},
	}
	for i, hook := range fields.Webhooks {
		at := fmt.Sprintf("/webhooks/%d", i)
		c.add(hook.Name, hook.ClientConfig, callee{pointer: at + "/clientConfig", hookPointer: at, conditions: hook.MatchConditions})
	}
	spec := fields.Spec
	if c.kind == definitionKind {
		c.definesGroup = spec.Group
		c.add("", spec.Conversion.Webhook.ClientConfig, callee{pointer: "/spec/conversion/webhook/clientConfig"})
	}
	c.add("", spec.WebhookClientConfig, callee{
		pointer: "/spec", insecure: spec.InsecureSkipTLSVerify, api: schema.GroupVersion{Group: spec.Group, Version: spec.Version},
		available: meta.FindStatusCondition(fields.Status.Conditions, "Available"),
	})
	return c, nil
}

// add passes over a configuration that calls nobody.
func (c *caller) add(hook string, config admissionv1.WebhookClientConfig, added callee) {
	added.calleeID, added.bundle = calleeID{kind: c.kind, name: c.Name, hook: hook}, config.CABundle
	if service := config.Service; service != nil {
		added.service, added.port = cache.NewObjectName(service.Namespace, service.Name), ptr.Deref(service.Port, 443)
	} else if to, err := url.Parse(ptr.Deref(config.URL, "")); err == nil && to.Host != "" {
		added.address = net.JoinHostPort(to.Hostname(), cmp.Or(to.Port(), "443"))
	} else {
		return
	}
	c.callees = append(c.callees, added)
}
