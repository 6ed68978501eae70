package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/rbac"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// The defaults of Options.
const (
	DefaultExec    = "relapse heal --yes --allow disruptive"
	DefaultTimeout = 10 * time.Minute
)

// Backend is where the cluster runs.
type Backend string

// The backends.
const (
	// Embedded needs nothing installed.
	Embedded Backend = "embedded"
	// Kind needs Docker or Podman, and the node image.
	Kind Backend = "kind"
)

// Isolation is how far a remediation is kept from this machine.
type Isolation = remediation.Mode

// The values of --isolate.
const (
	// Confined reads what the user can, writes to the current and temporary folders, and connects only to the platform.
	Confined = remediation.Confined
	// Isolated also hides the user's files and processes. IsolatedFiles does that, but leaves the network.
	Isolated      = remediation.Isolated
	IsolatedFiles = remediation.IsolatedFiles
	// Unconfined can do all that the user can.
	Unconfined = remediation.Unconfined
)

// IsBuiltIn reports whether a remediation is relapse's own pipeline or no treatment, which need no confinement.
func IsBuiltIn(exec string) bool { return exec == "" || exec == DefaultExec || exec == "true" }

// Options say how to run a scenario.
type Options struct {
	// Backend is Embedded by default.
	Backend Backend
	// NodeImage is kind's stock image by default.
	NodeImage string
	// Variant is empty for the default.
	Variant string
	Seed    int64
	// Exec is the remediation, as a shell command.
	Exec    string
	Timeout time.Duration
	// Daemon is for a remediation that never exits. It is judged once recovery holds, and then stopped.
	Daemon bool
	// RBAC, if set, is manifests of roles and bindings, which are then the remediation's only Kubernetes permissions.
	RBAC string
	// Env are KEY=VALUE settings for the remediation.
	Env []string
	// Isolate is Confined by default.
	Isolate Isolation
	// Logs is a folder for the components' logs. It must be set.
	Logs string
	// Keep, if set, is called with the verdict while the platform is still up, and that lasts until it returns.
	Keep func(Result, Entrance)
}

// Entrance is the way into a platform that is being kept, with the remediation's identity.
type Entrance struct {
	Kubeconfig string
	// Script sets the remediation's environment in a shell that sources it.
	Script string
}

// Run runs one variant of a scenario. The error is for bad options: all else is in the verdict.
// Outside the relapse binary it needs one on PATH, or named in RELAPSE_BINARY.
func Run(ctx context.Context, s Scenario, o Options) (Result, error) {
	variant, err := s.Variant(o.Variant)
	if err != nil {
		return Result{}, err
	}
	if o.Logs == "" {
		return Result{}, errors.New("a run needs a folder for logs")
	}
	p, err := newPlan(ctx, o)
	if err != nil {
		return Result{}, err
	}
	named := Result{Scenario: s.Name, Variant: variant.Name, Backend: string(cmp.Or(o.Backend, Embedded)), Seed: o.Seed}
	p.Incident, err = contain(func(error) {}, func() (Incident, error) { return variant.Build(Site{Seed: o.Seed}), nil })
	switch {
	case err != nil:
		p.boot = func(context.Context, wire.Spec) (*Platform, error) { return nil, err }
	case len(p.Checks) == 0:
		return Result{}, errors.New("a run needs a scenario with checks")
	case p.Needs.RealNodes && o.Backend != Kind:
		return Result{}, fmt.Errorf("%s needs real nodes, which the embedded backend does not have: run it with --backend kind", s.Name)
	}
	r := &run{plan: p}
	return r.judge(ctx, named, report.Timeline{Summary: variant.Summary, Lesson: s.Lesson}), nil
}

// newPlan checks the options and fills in their defaults.
func newPlan(ctx context.Context, o Options) (p plan, err error) {
	o.Logs, err = filepath.Abs(o.Logs)
	if err != nil {
		return p, fmt.Errorf("find the folder for logs: %w", err)
	}
	o.Exec, o.Timeout = cmp.Or(o.Exec, DefaultExec), cmp.Or(o.Timeout, DefaultTimeout)
	p = plan{Options: o, limits: defaultLimits, boot: boot, hooks: trace.From(ctx)}
	if p.Isolate == Confined && p.hooks.ByHand == nil && IsBuiltIn(p.Exec) {
		p.Isolate = Unconfined
	}
	if err := p.Isolate.Check(); err != nil {
		return p, fmt.Errorf("keep the remediation from this machine: %w", err)
	}
	for _, setting := range o.Env {
		if err := remediation.CheckSetting(setting); err != nil {
			return p, err
		}
	}
	if o.RBAC != "" {
		p.grant, err = rbac.Grant(o.RBAC)
		if err != nil {
			return p, err
		}
	}
	switch o.Backend {
	case Embedded, "":
		return p, nil
	case Kind:
		p.NodeImage = cmp.Or(o.NodeImage, engine.DefaultNodeImage)
		p.engine, err = engine.Ready(ctx, p.NodeImage)
		return p, err
	}
	return p, text.Unknown("backend", string(o.Backend), []string{string(Embedded), string(Kind)})
}
