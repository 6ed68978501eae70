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
	page = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(template.FuncMap{"line": text.Line}).Parse(asset("page.html")))
	})
	pageScript = sync.OnceValue(func() string {
		return "/*! uPlot\n" + asset("uplot/LICENSE") + "*/\n" + asset("uplot/uPlot.iife.min.js", "dom.js", "charts.js", "run.js", "page.js")
	})
)

// Page is one file that needs no other. A live one asks its server for the runs, and may reach nothing else.
func (r Report) Page(live bool) ([]byte, error) {
	digest := sha256.Sum256([]byte(pageScript()))
	policy := "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
	if live {
		policy += "; connect-src 'self'"
	}
	var out bytes.Buffer
	err := page().Execute(&out, struct {
		Report
		Live   bool
		Policy string
		Style  template.CSS
		Script template.JS
	}{r, live, policy, template.CSS(asset("uplot/uPlot.min.css", "page.css")), template.JS(pageScript())})
	return out.Bytes(), err
}
