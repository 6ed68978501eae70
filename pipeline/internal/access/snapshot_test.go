package access

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// countingClient names each item after the namespace and the page that were asked for.
type countingClient struct {
	client.Client
	lists int
}

func (c *countingClient) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	c.lists++
	asked := (&client.ListOptions{}).ApplyOptions(options)
	var item unstructured.Unstructured
	item.SetName(asked.Namespace + "/" + asked.Continue)
	list.(*unstructured.UnstructuredList).Items = []unstructured.Unstructured{item}
	return nil
}

func TestASnapshotReadsEachPageOnce(t *testing.T) {
	g := NewWithT(t)
	server := &countingClient{}
	shared := &snapshot{Client: server}
	read := func(kind, namespace, page string) string {
		var list unstructured.UnstructuredList
		list.SetKind(kind)
		g.Expect(shared.List(t.Context(), &list, client.InNamespace(namespace), client.Continue(page))).To(Succeed())
		return list.Items[0].GetName()
	}
	for range 2 {
		g.Expect(read("MachineList", "a", "")).To(Equal("a/"))
		g.Expect(read("MachineList", "a", "2")).To(Equal("a/2"))
		g.Expect(read("MachineList", "b", "")).To(Equal("b/"))
		g.Expect(read("ClusterList", "b", "")).To(Equal("b/"))
	}
	g.Expect(server.lists).To(Equal(4))
}
