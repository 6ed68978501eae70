package embedded

import (
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
)

func TestARelistEndsWatchesAndRefusesOldVersions(t *testing.T) {
	g, r := NewWithT(t), newRelister()
	ask := func(query string) (*http.Request, bool) {
		return r.admit(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api/v1/pods?"+query, nil))
	}
	watch, admitted := ask("watch=true&resourceVersion=900")
	g.Expect(admitted).To(BeTrue())

	r.relist()
	g.Expect(watch.Context().Err()).To(HaveOccurred())
	_, admitted = ask("watch=true&resourceVersion=900")
	g.Expect(admitted).To(BeFalse())
	_, admitted = ask("limit=500")
	g.Expect(admitted).To(BeTrue())
	_, admitted = ask("watch=true&resourceVersion=40")
	g.Expect(admitted).To(BeTrue())
}
