package survey

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// symptomsShown is how many folded symptoms are printed under a finding. The JSON has them all.
const symptomsShown = 5

// Publish appends findings to the file that the caller asked for, if any.
func Publish(diagnoses ...plan.Diagnosis) error {
	path := os.Getenv("RELAPSE_FINDINGS")
	if path == "" {
		return nil
	}
	for _, d := range diagnoses {
		for _, f := range d.Findings {
			if f.Cause.IsSymptom() {
				f.PointsAt = pointsAt(d)
			}
			if err := format.AppendFinding(path, f); err != nil {
				return fmt.Errorf("writing to RELAPSE_FINDINGS: %w", err)
			}
		}
	}
	return nil
}

func pointsAt(d plan.Diagnosis) (subjects []string) {
	for _, object := range d.Chain[:min(len(d.Chain), format.MostPointedAt/2)] {
		subjects = append(subjects, object.Subject())
	}
	return subjects
}

// PublishLook is Publish for a command that may only be looking. What a person looks at is not yet their finding.
func PublishLook(diagnoses ...plan.Diagnosis) error {
	if os.Getenv(format.ByHandVariable) != "" {
		return nil
	}
	return Publish(diagnoses...)
}

type jsonFinding struct {
	format.Finding
	Severity string           `json:"severity"`
	Affected string           `json:"affected"`
	Commands []string         `json:"commands"`
	Chain    []plan.Object    `json:"chain,omitempty"`
	Symptoms []format.Finding `json:"symptoms,omitempty"`
	Rehearse []string         `json:"rehearse,omitempty"`
}

// WriteJSON writes one line.
func (s Survey) WriteJSON(out io.Writer) error {
	findings := []jsonFinding{}
	for _, d := range s.Diagnoses {
		for _, f := range d.Findings {
			findings = append(findings, jsonFinding{f, d.Severity(), d.Affected, d.Commands(s.Systems), d.Chain, d.Symptoms, d.Rehearse})
		}
	}
	return json.NewEncoder(out).Encode(struct {
		Target     string        `json:"target"`
		Findings   []jsonFinding `json:"findings"`
		Checked    []string      `json:"checked"`
		NotChecked []Gap         `json:"notChecked"`
	}{s.Systems.Title(), findings, s.Checked, s.NotChecked})
}

// Print shows the survey to a person, with each step's commands if byHand is set.
func (s Survey) Print(out io.Writer, byHand bool) {
	fmt.Fprintln(out, "target:", text.Line(s.Systems.Title()))
	var tenants []plan.Diagnosis
	for _, d := range s.Diagnoses {
		if d.Workload {
			tenants = append(tenants, d)
		} else {
			PrintDiagnosis(out, s.Systems, d, byHand)
		}
	}
	if len(tenants) > 0 {
		fmt.Fprintln(out, "\nTrouble in tenants' own workloads:")
	}
	for _, d := range tenants {
		PrintDiagnosis(out, s.Systems, d, byHand)
	}
	if len(s.Diagnoses) > 0 {
		fmt.Fprintln(out)
	} else if len(s.Checked) > 0 {
		fmt.Fprintln(out, "no findings in:", strings.Join(s.Checked, ", "))
	}
	printGaps(out, s.NotChecked)
}

// printGaps gives one line to each reason, since a dead API server is the reason for most systems at once.
func printGaps(out io.Writer, gaps []Gap) {
	var reasons []string
	systems := map[string][]string{}
	for _, gap := range gaps {
		if systems[gap.Reason] == nil {
			reasons = append(reasons, gap.Reason)
		}
		systems[gap.Reason] = append(systems[gap.Reason], gap.System)
	}
	for _, reason := range reasons {
		fmt.Fprintf(out, "not checked: %s (%s)\n", strings.Join(systems[reason], ", "), text.Line(reason))
	}
}

// PrintDiagnosis shows one diagnosis.
func PrintDiagnosis(out io.Writer, systems *access.Systems, d plan.Diagnosis, byHand bool) {
	fmt.Fprintln(out)
	for _, f := range d.Findings {
		fmt.Fprintf(out, "%s %s\n  evidence: %s\n", text.Line(string(f.Cause)), text.Line(f.Subject), text.Line(f.Evidence))
	}
	printChain(out, d.Chain)
	fmt.Fprintln(out, "  affected:", text.Line(d.Affected))
	for i, symptom := range d.Symptoms {
		if i == symptomsShown {
			fmt.Fprintf(out, "  explains: %d more, which --json lists\n", len(d.Symptoms)-i)
			break
		}
		fmt.Fprintf(out, "  explains: %s %s\n", text.Line(string(symptom.Cause)), text.Line(symptom.Subject))
	}
	if len(d.Rehearse) > 0 {
		fmt.Fprintln(out, "  rehearse: relapse drill", text.Line(d.Rehearse[0]))
	}
	if len(d.Steps) == 0 {
		fmt.Fprintln(out, "  This needs a person.")
		printCommands(out, d.Manual)
	}
	for i, step := range d.Steps {
		mark := ""
		if step.Disruptive {
			mark = " [disruptive]"
		}
		fmt.Fprintf(out, "  %d. %s%s: %s\n", i+1, text.Line(step.Name), mark, text.Line(step.Reason))
		if byHand {
			printCommands(out, step.Action.Commands(systems))
		}
	}
}

func printChain(out io.Writer, chain []plan.Object) {
	const longest = 5
	if len(chain) < 2 {
		return
	}
	var names []string
	for _, object := range chain[:min(len(chain), longest)] {
		names = append(names, object.String())
	}
	if len(chain) > longest {
		names = append(names, fmt.Sprintf("%d more", len(chain)-longest))
	}
	fmt.Fprintln(out, "  chain:   ", text.Line(strings.Join(names, " > ")))
}

func printCommands(out io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(out, "       $", text.Line(line))
	}
}
