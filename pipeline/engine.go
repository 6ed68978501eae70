package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/cns"
	"github.com/relapse-harness/relapse/pipeline/internal/dns"
	"github.com/relapse-harness/relapse/pipeline/internal/etcd"
	"github.com/relapse-harness/relapse/pipeline/internal/overlay"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/webhook"
)

// detectors are in dependency order: each remedy needs the systems before it.
// Nothing can be written without etcd, and no pod can start while a webhook refuses it.
var detectors = []plan.Detector{
	{System: "etcd", Detect: etcd.Detect},
	{System: "dns", Detect: dns.Detect},
	{System: "webhooks", Detect: webhook.Detect},
	{System: "vcenter", Detect: cns.Detect},
	{System: "nsx", Detect: overlay.Detect},
}

const detectLimit = 30 * time.Second

// survey is what the detectors found.
type survey struct {
	Findings   []format.Finding `json:"findings"`
	Checked    []string         `json:"checked"`
	NotChecked []gap            `json:"notChecked"`
	diagnoses  []plan.Diagnosis
}

// gap is a system about which nothing is known.
type gap struct {
	System string `json:"system"`
	Reason string `json:"reason"`
	// Configured is false if the target does not have the system.
	Configured bool `json:"configured"`
}

// detect runs all detectors at once, so that a system that hangs holds up no other.
func detect(ctx context.Context, systems *access.Systems) survey {
	ctx, cancel := context.WithTimeout(ctx, detectLimit)
	defer cancel()
	found, errs := make([][]plan.Diagnosis, len(detectors)), make([]error, len(detectors))
	var all sync.WaitGroup
	for i, d := range detectors {
		all.Go(func() { found[i], errs[i] = d.Detect(ctx, systems) })
	}
	all.Wait()
	s := survey{Findings: []format.Finding{}, Checked: []string{}, NotChecked: []gap{}}
	for i, d := range detectors {
		if errs[i] != nil {
			s.NotChecked = append(s.NotChecked, gap{d.System, errs[i].Error(), !errors.Is(errs[i], access.ErrNotConfigured)})
			continue
		}
		s.Checked, s.diagnoses = append(s.Checked, d.System), append(s.diagnoses, found[i]...)
		for _, diagnosis := range found[i] {
			s.Findings = append(s.Findings, diagnosis.Findings...)
		}
	}
	return s
}

// incomplete is true if a configured system could not be checked, or none was configured.
func (s survey) incomplete() bool {
	return len(s.Checked) == 0 || slices.ContainsFunc(s.NotChecked, func(g gap) bool { return g.Configured })
}

// publish appends the findings to the file that the caller asked for, if any.
func (s survey) publish() (err error) {
	if path := os.Getenv("RELAPSE_FINDINGS"); path != "" {
		for _, f := range s.Findings {
			err = errors.Join(err, format.AppendFinding(path, f))
		}
	}
	return err
}

func (s survey) print(out io.Writer) {
	for _, d := range s.diagnoses {
		for _, f := range d.Findings {
			fmt.Fprintf(out, "%s %s\n  %s\n", f.Cause, text.Line(f.Subject), text.Line(f.Evidence))
		}
		if len(d.Steps) == 0 {
			fmt.Fprintln(out, "  This needs a person.")
		}
		for i, step := range d.Steps {
			mark := ""
			if step.Disruptive {
				mark = " [disruptive]"
			}
			fmt.Fprintf(out, "  %d. %s%s: %s\n", i+1, text.Line(step.Name), mark, text.Line(step.Reason))
		}
	}
	if len(s.diagnoses) == 0 && len(s.Checked) > 0 {
		fmt.Fprintln(out, "no findings in:", strings.Join(s.Checked, ", "))
	}
	for _, g := range s.NotChecked {
		fmt.Fprintf(out, "not checked: %s (%s)\n", g.System, text.Line(g.Reason))
	}
}

// apply carries out one plan and verifies it.
func apply(ctx context.Context, out io.Writer, d plan.Diagnosis) (err error) {
	for _, step := range d.Steps {
		stepCtx := ctx
		if step.Always {
			stepCtx = context.WithoutCancel(ctx)
		} else if err != nil {
			continue
		}
		fmt.Fprintln(out, "→", text.Line(step.Name))
		if failure := step.Run(stepCtx); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", step.Name, failure))
		}
	}
	if err != nil {
		return err
	}
	if err := access.Wait(ctx, d.Verify); err != nil {
		return fmt.Errorf("the remedy was applied, but did not work: %w", err)
	}
	fmt.Fprintln(out, "verified:", d.Findings[0].Cause, "is repaired")
	return nil
}
