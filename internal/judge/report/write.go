package report

import (
	"encoding/json"
	"errors"
	"path/filepath"

	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
)

// Write replaces report.json, junit.xml, summary.md and report.html in dir, each atomically.
func (r Report) Write(dir string) error {
	r.Schema, r.Runs = Schema, append([]Run{}, r.Runs...)
	asHTML, htmlErr := r.Page(false)
	asJSON, jsonErr := json.MarshalIndent(r, "", "  ")
	asXML, xmlErr := r.junit()
	if err := errors.Join(jsonErr, xmlErr, htmlErr); err != nil {
		return err
	}
	write := func(name string, data []byte) error { return jsonfile.Replace(filepath.Join(dir, name), data) }
	return errors.Join(write("report.json", append(asJSON, '\n')), write("junit.xml", asXML), write("summary.md", []byte(r.Markdown())), write("report.html", asHTML))
}
