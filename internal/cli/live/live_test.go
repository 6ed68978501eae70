package live

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func TestItIsReadOnlyAndChecksTheHost(t *testing.T) {
	g := NewWithT(t)
	url, stop, err := Serve("0", func() report.Report { return report.Report{} })
	g.Expect(url, err).To(HavePrefix("http://127.0.0.1:"))
	defer stop()
	for _, c := range []struct {
		method, path, host string
		want               int
	}{
		{"GET", "", "", 200}, {"GET", "runs.json", "localhost:1", 200}, {"POST", "runs.json", "", 405}, {"GET", "logs/", "", 404},
		{"GET", "runs.json", "rebound.example:80", 403}, {"GET", "", "127.0.0.1.example:80", 403},
	} {
		request, _ := http.NewRequest(c.method, url+c.path, nil)
		request.Host = c.host
		response, err := http.DefaultClient.Do(request)
		g.Expect(response, err).To(HaveHTTPStatus(c.want))
		response.Body.Close()
	}
}
