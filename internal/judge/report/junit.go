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
	Skipped  int         `xml:"skipped,attr"`
	Time     string      `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    float64       `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	// Skipped is a run that did not pass, and that the gate does not hold against the remediation.
	Skipped *junitProblem `xml:"skipped"`
	// Output explains a run that passed.
	Output string `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    Reason `xml:"type,attr,omitempty"`
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

func (r Report) junit() ([]byte, error) {
	suite, seconds := junitSuite{Name: "relapse"}, 0.0
	seen := map[string]int{}
	for _, run := range r.Runs {
		testCase := run.junitCase()
		// CI systems fold cases of one name into one.
		seen[run.Title()]++
		if seen[run.Title()] > 1 {
			testCase.Name += fmt.Sprintf(" (run %d)", seen[run.Title()])
		}
		suite.add(testCase)
		seconds += run.Seconds
	}
	// Without this case, a batch that was stopped after its first passes would look green.
	if r.NotDone() > 0 {
		problem := &junitProblem{Type: "not-run", Message: r.notDoneSentence(), Detail: r.Tally()}
		suite.add(junitCase{Class: "relapse", Name: "every planned run is done", Error: problem})
	}
	if r.Gate != nil {
		for _, name := range r.Gate.NotRun {
			problem := &junitProblem{Type: "not-run", Message: "it is in the baseline, and was not run"}
			suite.add(junitCase{Class: "relapse", Name: text.Line(name), Error: problem})
		}
	}
	suite.Time = fmt.Sprintf("%.3f", seconds)
	data, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%s%s\n", xml.Header, data), nil
}

func (s *junitSuite) add(testCase junitCase) {
	s.Cases = append(s.Cases, testCase)
	s.Tests++
	if testCase.Failure != nil {
		s.Failures++
	}
	if testCase.Error != nil {
		s.Errors++
	}
	if testCase.Skipped != nil {
		s.Skipped++
	}
}

func (r Run) junitCase() junitCase {
	name := strings.TrimPrefix(r.Title(), r.Scenario+"/")
	testCase := junitCase{Class: text.Line(r.Scenario), Name: text.Line(name), Time: r.Seconds}
	problem := &junitProblem{Type: r.Reason, Message: text.Line(r.Explanation), Detail: PlainText(r.Details())}
	if r.Trial != nil && r.Trial.Damage != nil {
		problem.Detail += PlainText(several("missed", r.Trial.Damage.Missed, firstRows))
	}
	if r.OverBudget != "" {
		problem.Detail += "over budget: " + text.Line(r.OverBudget) + "\n"
	}
	if r.Replay != "" {
		problem.Detail += "replay: " + text.Line(r.Replay)
	}
	outcome := r.Outcome()
	switch {
	case r.OverBudget != "":
		outcome, problem.Type, problem.Message = Fail, "over-budget", text.Line(r.OverBudget)
	case r.Gate != nil && r.Gate.Verdict == Fail && r.Reason == Escalated:
		outcome, problem.Message = Fail, text.Line(r.Gate.Detail)
	case r.Interrupted && outcome == Inconclusive:
		problem.Type = "interrupted"
	}
	switch {
	case r.Retried:
		testCase.Skipped = &junitProblem{Message: "it was run again: " + problem.Message}
		testCase.Output = problem.Detail
	case outcome == Pass:
		testCase.Output = problem.Detail
	case r.Gate != nil && r.Gate.Verdict == Pass:
		testCase.Skipped = &junitProblem{Message: r.Gate.Status + ": " + problem.Message}
		testCase.Output = problem.Detail
	case outcome == Fail:
		testCase.Failure = problem
	default:
		testCase.Error = problem
	}
	return testCase
}
