package overlay

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.HyperbusMissing,
		Subject:  "the ESXi host's name",
		Evidence: "`esxcfg-vmknic -l` lists no hyperbus interface",
		Remedy:   "Escalate",
	}, (*inspection).hyperbusMissing)
}

const showInterfaces = "esxcfg-vmknic -l"

// interfaceOn finds the address of the interface on a netstack, or is empty.
// The columns are matched from the right, because a port group's name can hold spaces.
func (in *inspection) interfaceOn(ctx context.Context, host, netstack string) (string, error) {
	table, err := in.Run(ctx, host, showInterfaces)
	if err != nil {
		return "", err
	}
	if !strings.Contains(table, "vmk") {
		return "", fmt.Errorf("%s: %s lists no interface at all", host, showInterfaces)
	}
	row := regexp.MustCompile(`(?m)IPv4 +(\S+) .* ` + netstack + `\s*$`).FindStringSubmatch(table)
	if row == nil {
		return "", nil
	}
	return row[1], nil
}

func (in *inspection) hyperbusMissing(ctx context.Context) ([]plan.Diagnosis, error) {
	return each(ctx, in, format.RoleESXi, func(host, _ string) ([]plan.Diagnosis, error) {
		address, err := in.interfaceOn(ctx, host, "hyperbus")
		if err != nil || address != "" {
			return nil, err
		}
		return one(plan.Escalate(host, showInterfaces+" lists no hyperbus interface",
			"evacuate the host and prepare it for NSX again", in.Remote(host, showInterfaces)))
	})
}
