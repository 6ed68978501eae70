package live

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func TestItIsReadOnlyAndChecksTheHost(t *testing.T) {
	g := NewWithT(t)
	server, err := Serve(0, func() report.PageData { return report.PageData{Done: true} })
	g.Expect(err).NotTo(HaveOccurred())
	defer server.Close()
	g.Expect(server.URL).To(HavePrefix("http://127.0.0.1:"))
	for _, c := range []struct {
		method, path, host string
		want               int
	}{
		{"GET", "", "", 200}, {"GET", "runs.json", "localhost:1", 200}, {"POST", "runs.json", "", 405}, {"GET", "logs/", "", 404},
		{"GET", "runs.json", "rebound.example:80", 403}, {"GET", "", "127.0.0.1.example:80", 403},
	} {
		request, _ := http.NewRequest(c.method, server.URL+c.path, nil)
		request.Host = c.host
		response, err := http.DefaultClient.Do(request)
		g.Expect(response, err).To(HaveHTTPStatus(c.want))
		response.Body.Close()
	}
}

func TestALargeBatchSendsOneRunInFull(t *testing.T) {
	g := NewWithT(t)
	runs := slices.Repeat([]report.Run{{Scenario: "s", Timeline: &report.Timeline{}}}, 10)
	server, err := Serve(0, func() report.PageData { return report.PageData{Report: report.Report{Runs: runs}, Done: true} })
	g.Expect(err).NotTo(HaveOccurred())
	defer server.Close()
	withStories := func(query string) (numbers []int) {
		response, err := http.Get(server.URL + "runs.json" + query)
		g.Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		var got report.Report
		g.Expect(json.NewDecoder(response.Body).Decode(&got)).To(Succeed())
		g.Expect(got.Runs).To(HaveLen(len(runs)))
		for i, run := range got.Runs {
			if run.Timeline != nil {
				numbers = append(numbers, i+1)
			}
		}
		return numbers
	}
	g.Expect(withStories("?full=3")).To(Equal([]int{3}))
	g.Expect(withStories("?full=0")).To(BeEmpty())
	g.Expect(withStories("")).To(HaveLen(len(runs)))
}
