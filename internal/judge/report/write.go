package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
)

// Write replaces report.json, junit.xml, summary.md and report.html in dir, each atomically.
func (r Report) Write(dir string) error {
	r.Schema = Schema
	r.Runs = append([]Run{}, r.Runs...)
	asJSON, jsonErr := json.MarshalIndent(r, "", "  ")
	asXML, xmlErr := r.junit()
	asHTML, htmlErr := r.Page(false)
	if err := errors.Join(jsonErr, xmlErr, htmlErr); err != nil {
		return fmt.Errorf("render the report: %w", err)
	}
	write := func(name string, data []byte) error { return jsonfile.Replace(filepath.Join(dir, name), data) }
	return errors.Join(
		write("report.json", append(asJSON, '\n')),
		write("junit.xml", asXML),
		write("summary.md", []byte(r.Markdown())),
		write("report.html", asHTML),
	)
}
