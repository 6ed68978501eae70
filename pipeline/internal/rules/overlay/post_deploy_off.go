package overlay

import (
	"context"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.PostDeployOff,
		Subject:  `the word "director"`,
		Evidence: "`bosh env` shows that post-deploy scripts are off. A real director does not show that, and it is then not checked",
		Remedy:   "Escalate",
	}, (*inspection).postDeploy)
}

func (in *inspection) postDeploy(ctx context.Context) ([]plan.Diagnosis, error) {
	rows, err := access.BOSHRows[struct {
		PostDeploy string `json:"post_deploy_scripts"`
	}](ctx, in.Systems, "env")
	switch {
	case err != nil:
		return nil, err
	case len(rows) == 0 || rows[0].PostDeploy == "":
		return nil, plan.Unseen("post-deploy scripts: this director does not show that setting; see the BOSH tile")
	case rows[0].PostDeploy == "true":
		return nil, nil
	}
	return one(plan.Escalate("director", "the director runs no post-deploy scripts",
		"select Enable Post Deploy Scripts in the BOSH tile and apply the change", action.RunErrand{}.Commands(in.Systems)...))
}
