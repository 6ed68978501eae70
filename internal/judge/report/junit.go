package report

import (
	"encoding/xml"
	"fmt"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Time     string      `xml:"time,attr"`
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
	Detail  string `xml:",chardata"`
}

func (r Report) junit() ([]byte, error) {
	suite, seconds := junitSuite{Name: "relapse", Tests: len(r.Runs)}, 0.0
	seen := map[string]int{}
	for _, run := range r.Runs {
		c := junitCase{Class: text.Line(run.Scenario), Name: text.Line(strings.TrimPrefix(run.Title(), run.Scenario+"/")), Time: run.Seconds}
		// CI systems fold cases of one name into one.
		if seen[run.Title()]++; seen[run.Title()] > 1 {
			c.Name += fmt.Sprintf(" (run %d)", seen[run.Title()])
		}
		problem := &junitProblem{Type: run.Reason, Message: text.Line(run.Explanation)}
		if run.Replay != "" {
			problem.Detail = "replay: " + text.Line(run.Replay)
		}
		outcome := run.Outcome()
		if run.OverBudget != "" {
			outcome, problem.Type, problem.Message = Fail, "over-budget", text.Line(run.OverBudget)
		} else if run.Retried {
			problem.Message = "it was run again: " + problem.Message
		}
		switch outcome {
		case Fail:
			c.Failure, suite.Failures = problem, suite.Failures+1
		case Inconclusive:
			c.Error, suite.Errors = problem, suite.Errors+1
		}
		suite.Cases, seconds = append(suite.Cases, c), seconds+run.Seconds
	}
	suite.Time = fmt.Sprintf("%.3f", seconds)
	data, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, data), err
}
