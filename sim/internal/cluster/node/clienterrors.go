package node

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes/scheme"
)

// clientErrors puts a program's failed calls to the API server in its pod's log.
// In a real container client-go prints them, but here its logger is shared by every pod.
type clientErrors struct {
	log     io.Writer
	printed *utilcache.Expiring
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (c clientErrors) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err != nil {
			if req.Context().Err() == nil {
				c.print(req, err.Error())
			}
			return nil, err
		}
		denied := resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
		if !denied && resp.StatusCode < http.StatusInternalServerError {
			return resp, nil
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil {
			return nil, err
		}
		resp.Body = io.NopCloser(bytes.NewReader(body))
		status := metav1.Status{Message: resp.Status}
		_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &status) // Any other body leaves the HTTP status.
		c.print(req, status.Message)
		return resp, nil
	})
}

func (c clientErrors) print(req *http.Request, problem string) {
	if !repeated(c.printed, problem, repeatAfter) {
		fmt.Fprintf(c.log, "[ERROR] %s %s: %s\n", req.Method, req.URL.Path, problem)
	}
}
