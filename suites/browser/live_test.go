//go:build browser

package browser_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/batch/live"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

func TestTheLivePageOutlastsFailedPolls(t *testing.T) {
	b, runs := open(t), released(t).Runs
	var data atomic.Pointer[report.PageData]
	data.Store(&report.PageData{Report: report.Report{Planned: 2, Runs: runs[:1]}, Status: "one is done"})
	server, err := live.Serve(0, func() report.PageData { return *data.Load() })
	b.Expect(err).NotTo(HaveOccurred())
	target, err := url.Parse(server.URL)
	b.Expect(err).NotTo(HaveOccurred())
	var broken atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(target)
	tunnel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer tunnel.Close()

	b.do(chromedp.Navigate(tunnel.URL))
	b.Eventually(b.text("#status")).Should(Equal("one is done"))
	broken.Store(true)
	b.Eventually(b.text("#status")).Should(ContainSubstring("trying again"))
	b.Expect(b.text("tbody .verdict")()).To(Equal("✓ pass: recovered"))
	broken.Store(false)
	b.Eventually(b.text("#status")).Should(Equal("one is done"))

	// The last verdict comes just before the server closes, and must not be lost between two polls.
	data.Store(&report.PageData{Report: report.Report{Planned: 2, Runs: runs}, Status: "both are done", Done: true})
	server.Close()
	b.Eventually(b.text("#status")).Should(HavePrefix("both are done · relapse has ended"))
	b.Expect(b.text("tbody .verdict")()).To(Equal("✓ pass: recovered|✕ fail: not-recovered"))
}
