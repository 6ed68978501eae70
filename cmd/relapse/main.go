// Command relapse reproduces real Kubernetes incidents, and proves whether a remediation recovers them.
package main

import (
	"os"

	"github.com/relapse-harness/relapse/cli"
	"github.com/relapse-harness/relapse/cmd/relapse/internal/startup"
	"github.com/relapse-harness/relapse/internal/plumbing/rehearsal"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/pipeline"
	"github.com/relapse-harness/relapse/sim"
)

func main() {
	startup.Done()
	self.IsRelapse = true
	rehearsal.Scenarios = rehearsals
	status, handled := sim.Main(os.Args)
	if !handled {
		status = cli.Main(pipeline.Commands()...)
	}
	os.Exit(status)
}
