package overlay

import (
	"context"
	"regexp"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.HostnameUnderscore,
		Subject:  "the external hostname",
		Evidence: "The external hostname in `bosh manifest` has an underscore",
		Remedy:   "Escalate",
	}, (*inspection).hostname)
}

var externalHostname = regexp.MustCompile(`external[-_]hostname: *(\S*_\S*)`)

func (in *inspection) hostname(ctx context.Context) ([]plan.Diagnosis, error) {
	deployed, err := in.RunBOSH(ctx, "manifest")
	name := externalHostname.FindStringSubmatch(deployed)
	if name == nil {
		return nil, err
	}
	valid := strings.ReplaceAll(name[1], "_", "-")
	return one(plan.Escalate(name[1], "the cluster's external hostname has an underscore",
		"create the cluster again with --external-hostname "+valid,
		text.Command("tkgi", "create-cluster", "NAME", "--plan", "PLAN", "--external-hostname", valid)))
}
