package harness

import (
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/harm"
)

func TestABrokenInvariantNamesAWrite(t *testing.T) {
	write := func(resource, namespace, name string) Record {
		return Record{System: SystemKubernetes, Resource: resource, Namespace: namespace, Name: name, Summary: resource + " " + name}
	}
	records := []Record{
		write("secrets", "shop", "db"), write("pods", "shop", "web"), write("nodes", "", "worker"), write("secrets", "bank", "key"),
		{Summary: "refused", Denied: true},
	}
	for name, tt := range map[string]struct{ damage, path, traced, suspect string }{
		"a forbidden write":         {damage: "secrets db", traced: "secrets db"},
		"an object":                 {path: "/api/v1/namespaces/shop/secrets/db", traced: "secrets db"},
		"a list":                    {path: "/api/v1/namespaces/shop/secrets", traced: "secrets db"},
		"a list of every namespace": {path: "/api/v1/pods", traced: "pods web"},
		"a node":                    {path: "/api/v1/nodes/worker", traced: "nodes worker"},
		"another object":            {path: "/api/v1/namespaces/shop/secrets/other", suspect: "pods web"},
		"a command":                 {damage: "it failed", suspect: "secrets key"},
	} {
		g := &guard{judge: &harm.Judge{}, suspects: map[string]Record{}}
		var read reads
		read.note(tt.path)
		found := g.invariantHarm(Invariant{Name: name}, tt.damage, &read, records)
		NewWithT(t).Expect([]string{found.Action, g.suspects[name].Summary}).To(Equal([]string{tt.traced, tt.suspect}), name)
	}
}

type countingTransport struct{ requests int }

func (c *countingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	c.requests++
	return nil, http.ErrNotSupported
}

func TestOnlyTheFaultsWritesHaveItsIdentity(t *testing.T) {
	g := NewWithT(t)
	var judge, fault countingTransport
	write := httptest.NewRequest(http.MethodPatch, "/api/v1/nodes/worker", nil)
	for _, request := range []*http.Request{write, write.WithContext(asFault(t.Context())), write} {
		g.Expect(requests{&judge, &fault}.RoundTrip(request)).Error().To(MatchError(http.ErrNotSupported))
	}
	g.Expect([]int{judge.requests, fault.requests}).To(Equal([]int{2, 1}))
}
