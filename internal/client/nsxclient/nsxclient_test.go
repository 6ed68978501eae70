package nsxclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func serve(t *testing.T, insecure bool, handle func(call int32, w http.ResponseWriter, r *http.Request)) (*Client, *atomic.Int32) {
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(calls.Add(1), w, r) }))
	t.Cleanup(server.Close)
	c, err := New(format.Endpoint{URL: server.URL, Insecure: insecure})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return c, &calls
}

func TestListFollowsCursorsAndWaitsOutTheRateLimit(t *testing.T) {
	c, _ := serve(t, true, func(call int32, w http.ResponseWriter, r *http.Request) {
		switch cursor := r.FormValue("cursor"); {
		case call == 2:
			w.WriteHeader(http.StatusTooManyRequests)
		case call == 4:
			w.WriteHeader(http.StatusServiceUnavailable)
		case cursor == "":
			fmt.Fprint(w, `{"results": [1], "cursor": "a+b/="}`)
		case cursor == "a+b/=":
			fmt.Fprint(w, `{"results": [], "cursor": "last"}`)
		default:
			fmt.Fprint(w, `{"results": [2]}`)
		}
	})
	NewWithT(t).Expect(List[int](t.Context(), c, "things")).To(Equal([]int{1, 2}))
}

func TestAnAnswerThatIsNotAListIsAnError(t *testing.T) {
	for answer, want := range map[string]string{
		`{}`:                                 "not a list",
		`null`:                               "not a list",
		`{"results": [null]}`:                "not a list",
		`{"results": [1], "cursor": "a"}`:    "repeats a cursor",
		`<html>`:                             "invalid character",
		strings.Repeat(" ", largestAnswer+1): "larger than 16 MiB",
	} {
		c, _ := serve(t, true, func(_ int32, w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) })
		NewWithT(t).Expect(List[int](t.Context(), c, "things")).Error().To(MatchError(ContainSubstring(want)))
	}
}

func TestAWriteIsNotRepeatedAfterAGatewayTimeout(t *testing.T) {
	g := NewWithT(t)
	c, calls := serve(t, true, func(_ int32, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) })
	g.Expect(c.Do(t.Context(), http.MethodPut, "x", nil)).Error().To(MatchError(ContainSubstring("504")))
	g.Expect(calls.Load()).To(BeEquivalentTo(1))
}

func TestARefusedLoginIsNotTriedAgain(t *testing.T) {
	g := NewWithT(t)
	c, calls := serve(t, true, func(_ int32, w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error_code": 403, "error_message": "locked"}`, http.StatusForbidden)
	})
	for range 3 {
		g.Expect(Get[int](t.Context(), c, "x")).Error().To(MatchError(ContainSubstring("locked")))
	}
	g.Expect(calls.Load()).To(BeEquivalentTo(1))
}

func TestTheCertificateIsVerified(t *testing.T) {
	c, _ := serve(t, false, func(int32, http.ResponseWriter, *http.Request) {})
	NewWithT(t).Expect(Get[int](t.Context(), c, "x")).Error().To(MatchError(ContainSubstring("unknown authority")))
}
