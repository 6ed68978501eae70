package overlay

import (
	"context"
	"fmt"
	"regexp"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.NCPDisconnected,
		Subject:  `the word "ncp"`,
		Evidence: "NCP's log has every endpoint of the manager as `DOWN`",
		Remedy:   "Restart NCP. Escalate if the manager does not answer this machine either",
	}, (*inspection).ncp)
}

// NCP calls the manager through vmware-nsxlib, which logs each change of an endpoint's state:
// https://opendev.org/x/vmware-nsxlib/src/branch/master/vmware_nsxlib/v3/cluster.py
var endpointChange = regexp.MustCompile(`Endpoint '([^']+)' changing from state '\w+' to '(\w+)'`)

const readNCPLog = "sudo tail -n 5000 /var/vcap/sys/log/ncp/ncp.stdout.log"

// disconnection is the line with which NCP lost its last endpoint. It is empty if NCP has one, or if the log does not say.
func disconnection(log string) (last string) {
	down := map[string]bool{}
	for _, change := range endpointChange.FindAllStringSubmatch(log, -1) {
		down[change[1]] = change[2] == "DOWN"
		last = change[0]
	}
	for _, isDown := range down {
		if !isDown {
			return ""
		}
	}
	return last
}

func (in *inspection) ncp(ctx context.Context) ([]plan.Diagnosis, error) {
	return each(ctx, in, format.RoleMaster, func(master, _ string) ([]plan.Diagnosis, error) {
		log, err := in.Run(ctx, master, readNCPLog)
		last := disconnection(log)
		if last == "" {
			return nil, err
		}
		stop := plan.Do(action.Monit{Host: master, Job: "ncp"}, "stop ncp on "+master, "it has not connected again by itself")
		start := plan.Do(action.Monit{Host: master, Job: "ncp", Run: true}, "start ncp on "+master, "it then connects again")
		evidence := fmt.Sprintf("NCP on %s logged: %s", master, last)
		d := plan.Repair("ncp", evidence, stop, start.Undoing(stop).Lasting())
		if _, err := in.nodes(); err != nil {
			d = d.HandOver(in.Systems, "the manager does not answer this machine either, so a restart would not help")
		}
		return one(d)
	})
}
