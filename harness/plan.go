package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/alerts"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Run runs one variant of a scenario. The error is for bad options: all else is in the verdict.
// Outside the relapse binary it needs one on PATH, or named in RELAPSE_BINARY.
func Run(ctx context.Context, s Scenario, o Options) (Result, error) {
	variant, err := s.Variant(o.Variant)
	if err != nil {
		return Result{}, err
	}
	o.Variant = variant.Name
	p, err := newPlan(ctx, s, o)
	if err != nil {
		return Result{}, err
	}
	p.Incident, err = contain(func(error) {}, func() (Incident, error) { return p.build(variant), nil })
	switch {
	case err != nil:
		p.boot = func(context.Context, wire.Spec) (*Platform, error) { return nil, err }
	case len(p.Checks) == 0:
		return Result{}, errors.New("a run needs a scenario with checks")
	case p.Needs.RealNodes && p.Backend != Kind:
		return Result{}, fmt.Errorf("%s needs real nodes, which the embedded backend does not have: run it with --backend kind", s.Name)
	}
	r := &run{plan: p}
	named := Result{Scenario: s.Name, Variant: variant.Name, Backend: string(p.Backend), Seed: o.Seed}
	named.Distribution, named.Warnings = p.Needs.Distribution(), p.distributionWarnings(s)
	if len(s.Tags) > 0 {
		named.Family = s.Tags[0]
	}
	return r.judge(ctx, named, report.Timeline{Summary: variant.Summary, Lesson: s.Lesson}), nil
}

// limits bound each wait. They are far above what a busy machine needs, and cost time only in a run that fails.
type limits struct{ setup, reproduce, recover, linger, probe time.Duration }

var defaultLimits = limits{
	setup: 2 * time.Minute, reproduce: 30 * time.Second, recover: 10 * time.Second, linger: 10 * time.Second, probe: 2 * time.Second,
}

// plan is what a run was asked to do. It does not change once the platform has booted.
type plan struct {
	Options
	Incident
	// steps is the mode of the scenario's own commands.
	steps  Isolation
	limits limits
	engine engine.Engine
	// alerts is nil if the run serves no metrics.
	alerts *alerts.Watch
	boot   func(context.Context, wire.Spec) (*Platform, error)
}

// control reports whether the run has no fault, so that nothing must be done.
func (p *plan) control() bool { return p.Signature == nil }

// newPlan checks the options and fills in their defaults.
func newPlan(ctx context.Context, s Scenario, o Options) (p plan, err error) {
	if o.Logs == "" {
		return p, errors.New("a run needs a folder for logs")
	}
	o.Logs, err = filepath.Abs(o.Logs)
	if err != nil {
		return p, fmt.Errorf("find the folder for logs: %w", err)
	}
	if o.Files == nil {
		o.Files, err = o.Load(ctx)
		if err != nil {
			return p, err
		}
	}
	if !o.AllowUnusedNames {
		if err := o.Files.CheckNames(s); err != nil {
			return p, fmt.Errorf("site: %w", err)
		}
	}
	o.Exec, o.Timeout, o.Backend = cmp.Or(o.Exec, DefaultExec), cmp.Or(o.Timeout, DefaultTimeout), cmp.Or(o.Backend, Embedded)
	o.Hide = slices.Concat(o.Hide, []string{o.Logs, o.Site, s.File})
	// A drill's trainee can read the list, so neither order nor repetition may tell which file is this scenario's.
	slices.Sort(o.Hide)
	steps := o.StepIsolation(s)
	o.Hide, o.Isolate = slices.Compact(o.Hide), o.Isolation()
	if err := cmp.Or(o.Isolate.Check(), steps.Check()); err != nil {
		return p, fmt.Errorf("keep the run from this machine: %w", err)
	}
	// The files may have been loaded for another backend.
	if err := o.checkCapture(o.Files.Site); err != nil {
		return p, err
	}
	p = plan{Options: o, steps: steps, limits: defaultLimits, boot: boot, alerts: o.alertWatch(s.Name)}
	if o.Backend == Kind {
		p.NodeImage = cmp.Or(o.NodeImage, engine.DefaultNodeImage)
		p.engine, err = engine.Ready(ctx, p.NodeImage)
	}
	return p, err
}

func (o Options) alertWatch(scenario string) *alerts.Watch {
	if len(o.Rules) == 0 && !o.Metrics {
		return nil
	}
	config := alerts.Config{Rules: o.Files.Rules, Allow: o.AllowAlert, Webhook: o.AlertWebhook, Token: o.Files.AlertToken, Survey: o.Survey}
	if o.Files.Site != nil {
		config.Labelling = o.Files.Site.Metrics
	}
	for _, item := range o.ExpectAlert {
		if scope, name := SplitExpected(item); scope == "" || scope == scenario || scope == scenario+"/"+o.Variant {
			config.Expect = append(config.Expect, name)
		}
	}
	return alerts.New(config)
}

func (p *plan) spec() wire.Spec {
	spec := wire.Spec{
		Engine: string(p.engine), NodeImage: p.NodeImage, Logs: p.Logs, Needs: p.Needs, Site: p.site(),
		Restricted: p.Files.Grant != "", Metrics: p.alerts != nil, Upstream: p.Files.Release.Dir,
	}
	spec.BOSH = spec.Distribution() == TKGI
	if spec.ThreeMembers && p.Backend == Embedded {
		spec.ControlPlanes = masters
	}
	if p.Files.Site != nil {
		spec.Local = p.Files.Site.Local
	}
	return spec
}
