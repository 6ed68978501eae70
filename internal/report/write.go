package report

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"html/template"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/relapse-harness/relapse/internal/text"
)

//go:embed report.html
var pageSource string

// Write replaces report.json, junit.xml and report.html in dir, each atomically.
func (r Report) Write(dir string) error {
	r.Schema, r.Runs = Schema, append([]Run{}, r.Runs...)
	var asJSON, asXML, asHTML bytes.Buffer
	jsonOut, xmlOut := json.NewEncoder(&asJSON), xml.NewEncoder(&asXML)
	jsonOut.SetIndent("", "  ")
	xmlOut.Indent("", "  ")
	asXML.WriteString(xml.Header)
	page := template.Must(template.New("").Funcs(template.FuncMap{"line": text.Line}).Parse(pageSource))
	if err := errors.Join(jsonOut.Encode(r), xmlOut.Encode(r.junit()), page.Execute(&asHTML, r)); err != nil {
		return err
	}
	write := func(name string, data bytes.Buffer) error {
		return renameio.WriteFile(filepath.Join(dir, name), data.Bytes(), 0o644, renameio.WithTempDir(dir))
	}
	return errors.Join(write("report.json", asJSON), write("junit.xml", asXML), write("report.html", asHTML))
}

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    float64       `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Type    Reason `xml:"type,attr"`
	Message string `xml:"message,attr"`
}

func (r Report) junit() junitSuites {
	suite := junitSuite{Name: "relapse", Tests: len(r.Runs), Failures: r.Count(Fail), Errors: r.Count(Inconclusive)}
	for _, run := range r.Runs {
		c := junitCase{Class: run.Scenario, Name: fmt.Sprintf("%s on %s, seed %d", run.Variant, run.Backend, run.Seed), Time: run.Seconds}
		if run.Trial != nil {
			c.Name += ": " + run.Trial.Name
		}
		switch problem := (&junitProblem{run.Reason, text.Line(run.Explanation)}); run.Outcome() {
		case Fail:
			c.Failure = problem
		case Inconclusive:
			c.Error = problem
		}
		suite.Cases = append(suite.Cases, c)
	}
	return junitSuites{Suite: suite}
}
