package survey

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// How much is printed. The JSON has it all.
const (
	symptomsShown = 5
	changesShown  = 3
	pendingShown  = 5
)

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

// pointsAt is the start of a diagnosis's chain, and its likeliest suspects.
func pointsAt(d plan.Diagnosis) (subjects []string) {
	for _, object := range d.Chain[:min(len(d.Chain), format.MostPointedAt-changesShown)] {
		subjects = append(subjects, object.Subject())
	}
	for _, change := range d.Changes[:min(len(d.Changes), changesShown)] {
		subjects = append(subjects, change.Object.Subject())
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
	Began    time.Time        `json:"began,omitzero"`
	Changes  []plan.Change    `json:"changes"`
}

func (s Survey) jsonOf(diagnoses []plan.Diagnosis) []jsonFinding {
	findings := []jsonFinding{}
	for _, d := range diagnoses {
		for _, f := range d.Findings {
			f.Escalate = f.Escalate && !d.Pending
			findings = append(findings, jsonFinding{
				Finding: f, Severity: d.Severity(), Affected: d.Affected, Commands: d.Commands(s.Systems), Chain: d.Chain,
				Symptoms: d.Symptoms, Rehearse: d.Rehearse, Began: d.Began, Changes: append([]plan.Change{}, d.Changes...),
			})
		}
	}
	return findings
}

// WriteJSON writes one line.
func (s Survey) WriteJSON(out io.Writer) error {
	return json.NewEncoder(out).Encode(struct {
		Target     string        `json:"target"`
		Findings   []jsonFinding `json:"findings"`
		Pending    []jsonFinding `json:"pending,omitempty"`
		Latest     []plan.Change `json:"latestChanges,omitempty"`
		Checked    []string      `json:"checked"`
		NotChecked []Gap         `json:"notChecked"`
	}{s.Systems.Title(), s.jsonOf(s.Diagnoses), s.jsonOf(s.Pending), s.Latest, s.Checked, s.NotChecked})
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
	s.printPending(out)
	switch checked := strings.Join(s.Checked, ", "); {
	case len(s.Diagnoses) > 0:
		fmt.Fprintln(out)
	case len(s.Pending) > 0:
		fmt.Fprintf(out, "\nit is too early to tell, so look again in five minutes. Nothing else was found in: %s\n", checked)
	case checked != "" && s.Systems.Capture != nil:
		fmt.Fprintln(out, "no findings in what the capture has of:", checked)
	case checked != "":
		fmt.Fprintln(out, "no findings in:", checked)
	}
	if len(s.Latest) > 0 {
		fmt.Fprintln(out, "if something is wrong all the same, these are the latest changes:")
	}
	for _, change := range s.Latest {
		fmt.Fprintln(out, " ", describeChange(s.Systems, change))
	}
	printGaps(out, s.NotChecked)
}

func (s Survey) printPending(out io.Writer) {
	if len(s.Pending) > 0 {
		fmt.Fprintln(out, "\nNot well, and still within a grace period:")
	}
	for i, d := range s.Pending {
		if i == pendingShown {
			fmt.Fprintf(out, "\n%d more, which --json lists\n", len(s.Pending)-i)
			break
		}
		f := d.Findings[0]
		fmt.Fprintf(out, "\npending: %s\n  evidence: %s\n", text.Line(f.Subject), text.Line(f.Evidence))
		printChanges(out, s.Systems, d.Changes)
	}
}

func printChanges(out io.Writer, systems *access.Systems, changes []plan.Change) {
	for _, change := range changes[:min(len(changes), changesShown)] {
		fmt.Fprintln(out, "  suspect: ", describeChange(systems, change))
	}
}

func describeChange(systems *access.Systems, c plan.Change) string {
	words := c.Object.String()
	if c.Relation != "" {
		words += " (" + c.Relation + ")"
	}
	words += " was " + c.Verb
	if c.Manager != "" {
		words += " by " + c.Manager
	}
	switch {
	case c.Time.IsZero():
		words += " at an unknown time"
	case c.SecondsBefore == nil:
		words += " " + rule.Age(systems.Since(c.Time)) + " ago"
	case *c.SecondsBefore == 0:
		words += " as the trouble began"
	case *c.SecondsBefore < 0:
		words += " " + rule.Age(time.Duration(-*c.SecondsBefore)*time.Second) + " after the trouble began"
	default:
		words += " " + rule.Age(time.Duration(*c.SecondsBefore)*time.Second) + " before the trouble began"
	}
	if len(c.Fields) > 0 {
		words += ": " + strings.Join(c.Fields, ", ")
	}
	if c.Note != "" {
		words += "; " + c.Note
	}
	return text.Line(text.Clip(systems.Redact(words), longestText))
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
		fmt.Fprintf(out, "  explains: %s %s: %s\n", text.Line(string(symptom.Cause)), text.Line(symptom.Subject),
			text.Line(text.Clip(symptom.Evidence, 300)))
	}
	printChanges(out, systems, d.Changes)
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
