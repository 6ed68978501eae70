// Package survey runs the detectors, and shows what they found.
package survey

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/apiservice"
	"github.com/relapse-harness/relapse/pipeline/internal/cns"
	"github.com/relapse-harness/relapse/pipeline/internal/dns"
	"github.com/relapse-harness/relapse/pipeline/internal/etcd"
	"github.com/relapse-harness/relapse/pipeline/internal/overlay"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/webhook"
)

// Detectors are in dependency order: each remedy needs the systems before it.
// Nothing can be written without etcd, and no pod can start while a webhook refuses it.
var Detectors = []plan.Detector{
	{System: "etcd", Detect: etcd.Detect},
	{System: "dns", Detect: dns.Detect},
	{System: "webhooks", Detect: webhook.Detect},
	{System: "apiservices", Detect: apiservice.Detect},
	{System: "csi", Detect: cns.DetectLogin},
	{System: "vcenter", Detect: cns.Detect},
	{System: "nsx", Detect: overlay.Detect},
}

// Survey is one look at a platform.
type Survey struct {
	Systems    *access.Systems
	Diagnoses  []plan.Diagnosis
	Checked    []string
	NotChecked []Gap
}

// Gap is a system, or a part of one, about which nothing is known.
type Gap struct {
	System string `json:"system"`
	Reason string `json:"reason"`
	// Configured is false if the target gives no way to look at it.
	Configured bool `json:"configured"`
}

// grace is how long a detector may take to report what it had found when its time ran out.
const grace = 2 * time.Second

// Take runs the detectors at once, so that a system that hangs holds up no other.
func Take(ctx context.Context, systems *access.Systems, detectors []plan.Detector, limit time.Duration) Survey {
	type answer struct {
		found []plan.Diagnosis
		err   error
	}
	waiting, stopWaiting := context.WithTimeout(ctx, limit+grace)
	defer stopWaiting()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	view, answers := systems.Look(ctx), make([]chan answer, len(detectors))
	for i, d := range detectors {
		answers[i] = make(chan answer, 1)
		go func() {
			found, err := d.Detect(ctx, view)
			answers[i] <- answer{found, err}
		}()
	}
	s := Survey{Systems: systems, Checked: []string{}, NotChecked: []Gap{}}
	for i, d := range detectors {
		a := answer{err: fmt.Errorf("no answer within %s", limit)}
		select {
		case a = <-answers[i]:
		case <-waiting.Done():
			if len(answers[i]) > 0 {
				a = <-answers[i]
			}
		}
		s.add(d.System, a.found, a.err)
	}
	return s
}

func flatten(err error) (all []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return slices.DeleteFunc([]error{err}, func(err error) bool { return err == nil })
	}
	for _, err := range joined.Unwrap() {
		all = append(all, flatten(err)...)
	}
	return all
}

func (s *Survey) add(system string, found []plan.Diagnosis, err error) {
	checked := true
	for _, err := range flatten(err) {
		_, partly := errors.AsType[plan.Unseen](err)
		checked = checked && partly
		if gap := (Gap{system, s.Systems.Redact(err.Error()), !partly && !errors.Is(err, access.ErrNotConfigured)}); !slices.Contains(s.NotChecked, gap) {
			s.NotChecked = append(s.NotChecked, gap)
		}
	}
	if checked {
		s.Checked = append(s.Checked, system)
	}
	for _, d := range found {
		for i := range d.Findings {
			d.Findings[i].Evidence = s.Systems.Redact(d.Findings[i].Evidence)
		}
		s.Diagnoses = append(s.Diagnoses, d)
	}
}

// Incomplete is true if a configured system could not be checked.
func (s Survey) Incomplete() bool {
	return slices.ContainsFunc(s.NotChecked, func(g Gap) bool { return g.Configured })
}

// Publish appends findings to the file that the caller asked for, if any.
func Publish(diagnoses ...plan.Diagnosis) (err error) {
	path := os.Getenv("RELAPSE_FINDINGS")
	for _, d := range diagnoses {
		for _, f := range d.Findings {
			if path != "" && err == nil {
				err = format.AppendFinding(path, f)
			}
		}
	}
	return err
}

// WriteJSON writes one line.
func (s Survey) WriteJSON(out io.Writer) error {
	type finding struct {
		format.Finding
		Affected string   `json:"affected"`
		Commands []string `json:"commands"`
	}
	findings := []finding{}
	for _, d := range s.Diagnoses {
		for _, f := range d.Findings {
			findings = append(findings, finding{f, d.Affected, d.Commands(s.Systems)})
		}
	}
	return json.NewEncoder(out).Encode(struct {
		Target     string    `json:"target"`
		Findings   []finding `json:"findings"`
		Checked    []string  `json:"checked"`
		NotChecked []Gap     `json:"notChecked"`
	}{s.Systems.Title(), findings, s.Checked, s.NotChecked})
}

// Print shows it to a person, with each step's commands if byHand is set.
func (s Survey) Print(out io.Writer, byHand bool) {
	fmt.Fprintln(out, "target:", text.Line(s.Systems.Title()))
	for _, d := range s.Diagnoses {
		PrintDiagnosis(out, s.Systems, d, byHand)
	}
	if len(s.Diagnoses) > 0 {
		fmt.Fprintln(out)
	} else if len(s.Checked) > 0 {
		fmt.Fprintln(out, "no findings in:", strings.Join(s.Checked, ", "))
	}
	for _, g := range s.NotChecked {
		fmt.Fprintf(out, "not checked: %s (%s)\n", g.System, text.Line(g.Reason))
	}
}

// PrintDiagnosis shows one.
func PrintDiagnosis(out io.Writer, systems *access.Systems, d plan.Diagnosis, byHand bool) {
	commands := func(lines []string) {
		for _, line := range lines {
			fmt.Fprintln(out, "       $", text.Line(line))
		}
	}
	fmt.Fprintln(out)
	for _, f := range d.Findings {
		fmt.Fprintf(out, "%s %s\n  evidence: %s\n", text.Line(string(f.Cause)), text.Line(f.Subject), text.Line(f.Evidence))
	}
	if fmt.Fprintln(out, "  affected:", text.Line(d.Affected)); len(d.Steps) == 0 {
		fmt.Fprintln(out, "  This needs a person.")
		commands(d.Manual)
	}
	for i, step := range d.Steps {
		mark := ""
		if step.Disruptive {
			mark = " [disruptive]"
		}
		if fmt.Fprintf(out, "  %d. %s%s: %s\n", i+1, text.Line(step.Name), mark, text.Line(step.Reason)); byHand {
			commands(step.Action.Commands(systems))
		}
	}
}
