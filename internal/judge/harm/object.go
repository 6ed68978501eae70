package harm

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// ref names one thing in any system.
type ref struct {
	System, Group, Resource string
	// Namespace is the host, for a file or a job.
	Namespace, Name string
}

func kubeRef(group, resource, namespace, name string) ref {
	return ref{string(record.Kubernetes), group, resource, namespace, name}
}

func (r ref) String() string {
	switch {
	case r.System == string(record.Kubernetes) && r.Namespace != "":
		return r.Resource + " " + r.Namespace + "/" + r.Name
	case r.System == string(record.Kubernetes):
		return r.Resource + " " + r.Name
	case r.Namespace != "":
		return r.Resource + " " + r.Name + " on " + r.Namespace
	}
	return r.System + " " + r.Resource + " " + r.Name
}

func (r ref) is(resources ...string) bool {
	return r.System == string(record.Kubernetes) && slices.Contains(resources, r.Resource)
}

// workloadResources are those whose pods are meant to stay.
var workloadResources = []string{"deployments", "statefulsets", "daemonsets"}

func (r ref) isWorkload() bool { return r.is(workloadResources...) }

func compareRefs(a, b ref) int { return strings.Compare(a.String(), b.String()) }

func byRef(a, b *object) int { return compareRefs(a.ref, b.ref) }

// metadata is the part of an object that is always decoded. The rest is decoded only if the object has changed.
type metadata struct {
	Name, Namespace, GenerateName string
	UID                           types.UID
	ResourceVersion               string
	DeletionTimestamp             *metav1.Time
	Labels                        map[string]string
	OwnerReferences               []metav1.OwnerReference
}

// object is one Kubernetes object at one moment.
type object struct {
	ref
	meta metadata
	raw  json.RawMessage
}

func (o *object) exists() bool { return o != nil && o.meta.DeletionTimestamp == nil }

func (o *object) label(key string) string {
	if o == nil {
		return ""
	}
	return o.meta.Labels[key]
}

// controller is the reference to the object that manages this one, if any does.
func (o *object) controller() *metav1.OwnerReference {
	return metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: o.meta.OwnerReferences})
}

// decode reads an object as a Go type. The API server has checked its shape, and a field of another shape stays empty.
func decode[T any](o *object) (typed T) {
	if o != nil {
		_ = json.Unmarshal(o.raw, &typed)
	}
	return typed
}

// noise are the fields that change by themselves, or only repeat other fields.
var noise = []string{
	"apiVersion", "kind", "status",
	"metadata.name", "metadata.namespace", "metadata.generateName", "metadata.uid", "metadata.resourceVersion", "metadata.generation",
	"metadata.creationTimestamp", "metadata.deletionTimestamp", "metadata.deletionGracePeriodSeconds", "metadata.managedFields",
	"metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
	"metadata.annotations.deployment.kubernetes.io/revision",
	"metadata.annotations.deployment.kubernetes.io/revision-history",
	"metadata.annotations.deployment.kubernetes.io/desired-replicas",
	"metadata.annotations.deployment.kubernetes.io/max-replicas",
	"metadata.annotations.deprecated.daemonset.template.generation",
}

// fields has the value of each field of an object under its path, as in spec.containers[app].image.
type fields map[string]string

func (o *object) fields() fields {
	if o == nil {
		return nil
	}
	all := fields{}
	all.add("", o.raw)
	for field, value := range all {
		if o.is("secrets") && under(field, "data") {
			all[field] = fmt.Sprintf("%x", sha256.Sum256([]byte(value)))
		}
	}
	return all
}

func (f fields) add(path string, value json.RawMessage) {
	if slices.Contains(noise, path) || len(value) == 0 {
		return
	}
	switch value[0] {
	case '{':
		var members map[string]json.RawMessage
		_ = json.Unmarshal(value, &members)
		// An empty selector selects everything, and a missing one nothing. An emptyDir says all by being there.
		if len(members) == 0 && (strings.HasSuffix(strings.ToLower(path), "selector") || strings.HasSuffix(path, ".emptyDir")) {
			f[path] = "{}"
		}
		for key, member := range members {
			f.add(strings.TrimPrefix(path+"."+key, "."), member)
		}
	case '[':
		f.addList(path, value)
	case '"':
		var text string
		_ = json.Unmarshal(value, &text)
		if text == "" {
			text = `""`
		}
		f[path] = text
	case 'n':
	default:
		f[path] = string(value)
	}
}

// addList goes into a list whose items have names, such as containers. Any other list is one value.
func (f fields) addList(path string, list json.RawMessage) {
	var items []json.RawMessage
	_ = json.Unmarshal(list, &items)
	byName := map[string]json.RawMessage{}
	for _, item := range items {
		var named struct{ Name, Key string }
		_ = json.Unmarshal(item, &named)
		if path == "spec.taints" {
			named.Name = named.Key
		}
		byName[named.Name] = item
	}
	if byName[""] != nil || len(byName) < len(items) || path == "metadata.ownerReferences" {
		f[path] = string(list)
		return
	}
	for name, item := range byName {
		f.add(path+"["+name+"]", item)
	}
}
