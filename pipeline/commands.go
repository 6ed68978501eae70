// Package pipeline finds the causes of incidents from evidence, and repairs them:
// detect, diagnose, plan, apply, verify. It knows a platform only through its target.
package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// Commands are doctor, heal and capture.
func Commands() []*cobra.Command {
	return []*cobra.Command{doctorCommand(), healCommand(), captureCommand()}
}

// looking is the flags that both have.
type looking struct {
	access.Sources
	limit time.Duration
}

func (l *looking) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&l.Target, "target", "", "the target `file`, which adds vCenter, etcd, NSX and hosts (default $RELAPSE_TARGET)")
	flags.StringVar(&l.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default the target's, then as kubectl finds it)")
	flags.StringVar(&l.Context, "context", "", "the kubeconfig's context")
	flags.DurationVar(&l.limit, "timeout", 30*time.Second, "how long a system may take before it is listed as not checked")
	_ = cmd.MarkFlagFilename("target", "yaml", "yml", "json")
}

func (l *looking) open() (*access.Systems, error) {
	if l.limit <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	return access.Open(l.Sources)
}

// look is heal's survey. It leaves out the journal, which heal reads for itself.
func (l *looking) look(ctx context.Context, systems *access.Systems) survey.Survey {
	list := slices.DeleteFunc(rules.All(), func(r rule.Rule) bool { return r.System == rule.Journal })
	return survey.Study(ctx, systems, list, l.limit, survey.ChangesOfSymptoms)
}
