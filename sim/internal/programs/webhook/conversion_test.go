package webhook

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestConversionChangesOnlyTheVersion(t *testing.T) {
	g := NewWithT(t)
	post := func(body string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		byReview(http.NotFoundHandler(), nil)(response, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		return response
	}
	const review = `"kind": "ConversionReview", "apiVersion": "apiextensions.k8s.io/v1"`
	g.Expect(post(`{` + review + `, "request": {"uid": "7", "desiredAPIVersion": "shop.example/v2",
		"objects": [{"apiVersion": "shop.example/v1", "kind": "Claim", "spec": {"size": 9007199254740993}}]}}`).Body.String()).
		To(And(ContainSubstring(`"uid":"7"`), ContainSubstring(`"status":"Success"`),
			ContainSubstring(`[{"apiVersion":"shop.example/v2","kind":"Claim","spec":{"size":9007199254740993}}]`)))
	g.Expect(post(`{` + review + `}`).Code).To(Equal(http.StatusBadRequest))
	g.Expect(post(`{"kind": "AdmissionReview"}`).Code).To(Equal(http.StatusNotFound), "it goes to the other handler")
}

func TestConversionMovesAField(t *testing.T) {
	g := NewWithT(t)
	moved := movedField{}
	g.Expect(moved.add("v1:spec.size")).To(Succeed())
	g.Expect(moved.add("v2:spec.disk.size")).To(Succeed())
	g.Expect(moved.add("spec.size")).NotTo(Succeed())
	obj, err := moved.convert([]byte(`{"apiVersion": "shop.example/v1", "kind": "Claim", "spec": {"size": 3}}`), "shop.example/v2")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(obj.MarshalJSON()).To(MatchJSON(`{"apiVersion": "shop.example/v2", "kind": "Claim", "spec": {"disk": {"size": 3}}}`))
}
