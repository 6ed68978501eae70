// Command relapse reproduces real Kubernetes incidents, and proves whether a remediation recovers them.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/relapse-harness/relapse/internal/cli"
	"github.com/relapse-harness/relapse/internal/platform"
	"github.com/relapse-harness/relapse/internal/platform/controlplane"
	"github.com/relapse-harness/relapse/internal/self"
	"github.com/relapse-harness/relapse/internal/tools"
	"github.com/relapse-harness/relapse/pipeline"
)

func main() {
	self.IsRelapse = true
	stampKubernetes()
	if status, ok := tools.Run(filepath.Base(os.Args[0]), os.Args[1:]); ok {
		os.Exit(status)
	}
	var role string
	if len(os.Args) > 1 {
		role = os.Args[1]
	}
	var err error
	switch role {
	case self.Platform:
		debug.SetGCPercent(self.ThriftyGC)
		err = platform.Main()
	case self.APIServer:
		err = controlplane.APIServer(os.Args[2:])
	case self.Controllers:
		debug.SetGCPercent(self.ThriftyGC)
		err = controlplane.Controllers(os.Args[2], os.Args[3:])
	case self.Pod:
		err = platform.Pod(os.Args[2], os.Args[3:])
	default:
		os.Exit(cli.Main(pipeline.Commands()...))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "fatal:", err)
		os.Exit(1)
	}
}
