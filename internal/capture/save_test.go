package capture

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

func resource(plural, kind string, namespaced bool) string {
	return fmt.Sprintf(`{"name": %q, "kind": %q, "namespaced": %t, "verbs": ["list", "watch"]}`, plural, kind, namespaced)
}

func page(next string, items ...string) string {
	return fmt.Sprintf(`{"kind": "List", "apiVersion": "v1", "metadata": {"continue": %q}, "items": [%s]}`, next, strings.Join(items, ","))
}

// answers are by path, with the token of a later page after it. Any other request is forbidden.
func answers() map[string]string {
	resources := []string{
		resource("pods", "Pod", true), resource("secrets", "Secret", true), resource("services", "Service", true),
		resource("nodes", "Node", false), resource("namespaces", "Namespace", false),
	}
	return map[string]string{
		"/version": `{"gitVersion": "v1.33.1"}`, "/api": `{"versions": ["v1"]}`, "/apis": `{"groups": []}`,
		"/api/v1":          `{"groupVersion": "v1", "resources": [` + strings.Join(resources, ",") + `]}`,
		"/api/v1/services": page(""),
		"/api/v1/namespaces": page("", `{"kind": "Namespace", "metadata": {"name": "shop"}}`,
			`{"kind": "Namespace", "metadata": {"name": "other"}}`),
		"/api/v1/secrets": page("", `{"kind": "Secret", "metadata": {"name": "s", "namespace": "shop"}, "data": {"db": "aHVudGVyMi1acQ=="}}`),
		"/api/v1/pods":    page("2", `{"kind": "Pod", "metadata": {"name": "a", "namespace": "shop"}}`),
		"/api/v1/pods2": page("", `{"kind": "Pod", "metadata": {"name": "b", "namespace": "shop"},
			"status": {"containerStatuses": [{"name": "web", "restartCount": 1}]}}`),
		"/api/v1/namespaces/shop/pods/b/log": "refused " + password + "\n",
	}
}

func save(t *testing.T, answers map[string]string, isDown func(*http.Request) bool) (Saved, []byte, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isDown != nil && isDown(r) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		answer, allowed := answers[r.URL.Path+r.URL.Query().Get("continue")]
		w.Header().Set("Content-Type", "application/json")
		if !allowed || r.Method != http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	var out bytes.Buffer
	result, err := Save(t.Context(), Source{Config: &rest.Config{Host: server.URL}, Now: time.Now}, &out)
	return result, out.Bytes(), err
}

func TestWhatIsSavedCanBeRead(t *testing.T) {
	g := NewWithT(t)
	result, archive, err := save(t, answers(), nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(result.LeftOut).To(ContainElement("what this user may not list: nodes"))
	c := mustRead(t, saved(t, archive))
	g.Expect(c.Problems).To(BeEmpty())
	g.Expect(c.Layout).To(Equal(Own))
	g.Expect(c.Lacks).To(ConsistOf("what this user may not list: nodes"))
	g.Expect(c.Version).To(Equal("v1.33.1"))
	g.Expect(c.Ended).To(BeTemporally("~", time.Now(), time.Hour))
	g.Expect(names(c)).To(Equal([]string{"Namespace other", "Namespace shop", "Pod shop/a", "Pod shop/b", "Secret shop/s"}))
	g.Expect(c.Covers(schema.GroupKind{Kind: "Service"}, "")).To(BeTrue())
	g.Expect(c.Covers(Nodes, "")).To(BeFalse())
	g.Expect(logOf(c, LogName{"shop", "b", "web", true})).To(Equal("refused [redacted]\n"))
	unpacked, _ := gzip.NewReader(bytes.NewReader(archive))
	g.Expect(io.ReadAll(unpacked)).NotTo(Or(ContainSubstring(password), ContainSubstring("aHVudGVy")))
}

func TestAnyTextIsSavedAsItIs(t *testing.T) {
	g, cluster := NewWithT(t), answers()
	cluster["/api/v1/services"] = page("", `{"kind": "Service", "metadata": {"name": "web", "namespace": "shop",
		"annotations": {"odd": "it\u00e2\u0080\u0099s \u007f\u0085\ufeff", "on": "yes", "octal": "010", "day": "2024-05-01"}}}`)
	_, archive, err := save(t, cluster, nil)
	g.Expect(err).NotTo(HaveOccurred())
	var service metav1.PartialObjectMetadata
	g.Expect(mustRead(t, saved(t, archive)).Get(schema.GroupKind{Kind: "Service"}, "shop", "web").Decode(&service)).To(Succeed())
	g.Expect(service.Annotations).To(Equal(map[string]string{
		"odd": "it\u00e2\u0080\u0099s \u007f\u0085\ufeff", "on": "yes", "octal": "010", "day": "2024-05-01",
	}))
}

func TestACredentialThatALaterObjectGivesAwayIsTakenOutOfEarlierOnes(t *testing.T) {
	g, cluster := NewWithT(t), answers()
	cluster["/api/v1/pods"] = page("", `{"kind": "Pod", "metadata": {"name": "a", "namespace": "shop"},
		"spec": {"containers": [{"args": ["login", "other-Zq7x"]}]}}`)
	cluster["/api/v1/services"] = page("", `{"kind": "Service", "metadata": {"name": "web", "namespace": "shop",
		"annotations": {"api-token": "other-Zq7x"}}}`)
	_, archive, err := save(t, cluster, nil)
	g.Expect(err).NotTo(HaveOccurred())
	unpacked, _ := gzip.NewReader(bytes.NewReader(archive))
	g.Expect(io.ReadAll(unpacked)).To(And(ContainSubstring("login"), Not(ContainSubstring("other-Zq7x"))))
}

func TestATenantSavesItsOwnNamespaces(t *testing.T) {
	g, tenant := NewWithT(t), answers()
	delete(tenant, "/api/v1/pods")
	tenant["/api/v1/namespaces"] = strings.Replace(tenant["/api/v1/namespaces"], "List", "NamespaceList", 1)
	tenant["/api/v1/namespaces/shop/pods"] = page("")
	_, archive, err := save(t, tenant, nil)
	g.Expect(err).NotTo(HaveOccurred())
	c := mustRead(t, saved(t, archive))
	g.Expect([]bool{c.Covers(Pods, "shop"), c.Covers(Pods, "other")}).To(Equal([]bool{true, false}))
}

func TestLosingTheServerFailsTheCapture(t *testing.T) {
	var lost atomic.Bool
	_, _, err := save(t, answers(), func(r *http.Request) bool {
		lost.CompareAndSwap(false, r.URL.Path == "/api/v1/services")
		return lost.Load()
	})
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("no longer answers")))
}
