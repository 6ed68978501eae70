package controlplane

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestDefaultObjectsHaveTheFieldsThatUpstreamWouldRecord(t *testing.T) {
	g, schemas := NewWithT(t), applyconfigurations.NewTypeConverter(scheme.Scheme)
	for _, obj := range defaultObjects() {
		kinds, _, err := scheme.Scheme.ObjectKinds(obj)
		g.Expect(err).NotTo(HaveOccurred())
		kind := kinds[0]
		legacyscheme.Scheme.Default(obj)
		request := obj.DeepCopyObject()
		request.GetObjectKind().SetGroupVersionKind(kind)
		if namespace, ok := request.(*corev1.Namespace); ok {
			namespace.Spec, namespace.Status = corev1.NamespaceSpec{}, corev1.NamespaceStatus{}
		}
		empty, err := scheme.Scheme.New(kind)
		g.Expect(err).NotTo(HaveOccurred())
		empty.GetObjectKind().SetGroupVersionKind(kind)
		upstream, err := managedfields.NewDefaultFieldManager(schemas, scheme.Scheme, scheme.Scheme, scheme.Scheme, kind, kind.GroupVersion(), "", nil)
		g.Expect(err).NotTo(HaveOccurred())
		created, err := upstream.Update(empty, request, "kube-apiserver")
		g.Expect(err).NotTo(HaveOccurred())
		want := created.(client.Object).GetManagedFields()

		g.Expect(recordManager(obj, kind.GroupVersion().String())).To(Succeed())
		g.Expect(obj.GetManagedFields()).To(HaveLen(len(want)), "%s %s", kind.Kind, obj.GetName())
		for i, entry := range obj.GetManagedFields() {
			g.Expect(entry.FieldsV1.String()).To(MatchJSON(want[i].FieldsV1.String()), "%s %s", kind.Kind, obj.GetName())
		}
	}
}
