package access

import (
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// answerBudget is how many bytes all the answers that are being read may hold together.
	answerBudget = 48 << 20
	// smallAnswer is a size that is always let through, so that one huge answer does not fail its neighbours.
	smallAnswer = 2 << 20
	// clockTolerance allows for the Date header, which counts whole seconds, and for the answer's time on the way.
	clockTolerance = 3 * time.Second
)

var errTooLarge = fmt.Errorf("the answer is larger than %d MiB", answerBudget>>20)

// observed is what the API server's answers have shown, apart from their content.
type observed struct {
	reading     atomic.Int64
	skew        atomic.Int64
	certificate atomic.Pointer[x509.Certificate]
}

// guard limits the memory that answers can take, and notes the API server's clock and certificate.
type guard struct {
	next http.RoundTripper
	seen *observed
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// Other paths may be proxied, and then have another machine's Date.
	if strings.HasSuffix(request.URL.Path, "/api") {
		g.seen.note(response)
	}
	// The metrics are read line by line, under limits of their own.
	if !strings.HasSuffix(request.URL.Path, "/metrics") || response.StatusCode != http.StatusOK {
		response.Body = &budgeted{ReadCloser: response.Body, all: &g.seen.reading}
	}
	return response, nil
}

func (o *observed) note(response *http.Response) {
	if response.TLS != nil && len(response.TLS.PeerCertificates) > 0 {
		o.certificate.Store(response.TLS.PeerCertificates[0])
	}
	date, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return
	}
	skew := time.Until(date)
	if skew.Abs() < clockTolerance {
		skew = 0
	}
	o.skew.Store(int64(skew))
}

// budgeted is an answer whose bytes count against answerBudget until it is closed.
type budgeted struct {
	io.ReadCloser
	own atomic.Int64
	all *atomic.Int64
}

func (b *budgeted) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	own, all := b.own.Add(int64(n)), b.all.Add(int64(n))
	if own > smallAnswer && all > answerBudget {
		return 0, errTooLarge
	}
	return n, err
}

func (b *budgeted) Close() error {
	b.all.Add(-b.own.Swap(0))
	return b.ReadCloser.Close()
}

// Now is the time by the API server's clock, or by this machine's until the API server has answered.
// For a capture it is the time at which that began, so that nothing in it looks older than it was when it was read.
func (s *Systems) Now() time.Time {
	if s.Capture != nil {
		return s.Capture.Began
	}
	return time.Now().Add(time.Duration(s.seen.skew.Load()))
}

// Since is how long ago a time was, by the API server's clock.
func (s *Systems) Since(t time.Time) time.Duration { return s.Now().Sub(t) }

// ServingCertificate is the certificate that the API server last showed, or nil.
func (s *Systems) ServingCertificate() *x509.Certificate { return s.seen.certificate.Load() }
