package report

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"sync"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

//go:embed page
var assets embed.FS

// PageData is what the page's script reads, from the file itself or from the live page's server.
type PageData struct {
	Report
	// Status is the line at the top of the page.
	Status string `json:"status"`
	// Follow makes the page show the latest run in place of the overview, as a demo needs.
	Follow bool `json:"follow,omitempty"`
	// Done says that no more runs will come.
	Done bool `json:"done,omitempty"`
}

func asset(names ...string) (joined string) {
	for _, name := range names {
		data, err := assets.ReadFile("page/" + name)
		if err != nil {
			panic(err)
		}
		joined += string(data) + "\n"
	}
	return joined
}

var (
	pageTemplate = sync.OnceValue(func() *template.Template {
		functions := template.FuncMap{"line": text.Line, "plainText": PlainText}
		return template.Must(template.New("").Funcs(functions).Parse(asset("page.html")))
	})
	pageScript = sync.OnceValue(func() string {
		library := "/*! uPlot\n" + asset("uplot/LICENSE") + "*/\n" + asset("uplot/uPlot.iife.min.js")
		return library + asset("dom.js", "facts.js", "charts.js", "banner.js", "board.js", "details.js", "run.js", "overview.js", "page.js")
	})
)

// Page is one file that needs no other. A live one asks its server for the runs, and may reach nothing else.
func (r Report) Page(live bool) ([]byte, error) {
	digest := sha256.Sum256([]byte(pageScript()))
	policy := "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; " +
		"script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
	data := PageData{Report: r, Status: r.Tally(), Done: true}
	if live {
		policy += "; connect-src 'self'"
		data = PageData{Report: r, Status: "connecting…"}
	}
	var out bytes.Buffer
	err := pageTemplate().Execute(&out, struct {
		Data   PageData
		Live   bool
		Policy string
		Style  template.CSS
		Script template.JS
	}{data, live, policy, template.CSS(asset("uplot/uPlot.min.css", "page.css", "run.css", "overview.css")), template.JS(pageScript())})
	return out.Bytes(), err
}
