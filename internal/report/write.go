package report

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"html/template"
	"path/filepath"

	"github.com/relapse-harness/relapse/internal/jsonfile"
	"github.com/relapse-harness/relapse/internal/text"
)

//go:embed report.html
var pageSource string

// Write replaces report.json, junit.xml, summary.md and report.html in dir, each atomically.
func (r Report) Write(dir string) error {
	r.Schema, r.Runs = Schema, append([]Run{}, r.Runs...)
	var asHTML bytes.Buffer
	asJSON, jsonErr := json.MarshalIndent(r, "", "  ")
	asXML, xmlErr := r.junit()
	page := template.Must(template.New("").Funcs(template.FuncMap{"line": text.Line}).Parse(pageSource))
	if err := errors.Join(jsonErr, xmlErr, page.Execute(&asHTML, r)); err != nil {
		return err
	}
	write := func(name string, data []byte) error { return jsonfile.Replace(filepath.Join(dir, name), data) }
	return errors.Join(write("report.json", append(asJSON, '\n')), write("junit.xml", asXML), write("summary.md", []byte(r.Markdown())), write("report.html", asHTML.Bytes()))
}
