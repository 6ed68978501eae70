package api

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that exist only in a Supervisor with a content library. Little more than their names is used, so they have no types.
var (
	// ContentLibrary links a library in vCenter to a namespace.
	ContentLibrary = schema.GroupVersionKind{Group: "imageregistry.vmware.com", Version: "v1alpha1", Kind: "ContentLibrary"}
	// ClusterImage is a template from which any namespace can make a VM.
	ClusterImage = VMOperator.WithKind("ClusterVirtualMachineImage")
)

// ListOf is an empty list of a kind.
func ListOf(kind schema.GroupVersionKind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

// DisplayName is the name that a library or an image has in vCenter, or empty.
func DisplayName(obj *unstructured.Unstructured) string {
	name, _, _ := unstructured.NestedString(obj.Object, "status", "name") // A value of another type is no name.
	return name
}
