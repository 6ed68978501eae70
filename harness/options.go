package harness

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/rbac"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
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
	incident := variant.Build(Site(o.Seed))
	if len(incident.Checks) == 0 || o.Logs == "" {
		return Result{}, errors.New("a run needs a scenario with checks, and a folder for logs")
	}
	if o.Logs, err = filepath.Abs(o.Logs); err != nil {
		return Result{}, err
	}
	o.Exec, o.Timeout = cmp.Or(o.Exec, DefaultExec), cmp.Or(o.Timeout, DefaultTimeout)
	r := &run{Options: o, Incident: incident, limits: defaultLimits, boot: boot, hooks: trace.From(ctx)}
	r.result = Result{Scenario: s.Name, Variant: variant.Name, Backend: string(cmp.Or(o.Backend, Embedded)), Seed: o.Seed}
	r.story = report.Story{Summary: variant.Summary, Lesson: s.Lesson}
	for _, setting := range o.Env {
		err = cmp.Or(err, remediation.CheckSetting(setting))
	}
	if err == nil && o.RBAC != "" {
		r.grant, err = rbac.Grant(o.RBAC)
	}
	if err != nil {
		return Result{}, err
	}
	switch o.Backend {
	case Embedded, "":
	case Kind:
		r.NodeImage = cmp.Or(o.NodeImage, engine.DefaultNodeImage)
		if r.engine, err = engine.Ready(ctx, r.NodeImage); err != nil {
			return Result{}, err
		}
	default:
		return Result{}, text.Unknown("backend", string(o.Backend), []string{string(Embedded), string(Kind)})
	}
	return r.judge(ctx), nil
}
