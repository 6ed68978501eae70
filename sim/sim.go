// Package sim is the simulated platform: etcd, the cluster, vCenter, NSX, the hosts and the programs that pods run.
// It exports only the entry point of the relapse binary's child processes. Scenarios reach it through package harness.
package sim

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/backend/controlplane"
	"github.com/relapse-harness/relapse/sim/internal/backend/kind"
	"github.com/relapse-harness/relapse/sim/internal/cluster/command"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/platform"
	"github.com/relapse-harness/relapse/sim/internal/tools"
)

// Main acts as a part of the platform, or as a tool such as kubectl, if that is what the command line asks for.
// It returns the exit status, or false if the command line is a user's.
func Main(args []string) (status int, handled bool) {
	stampKubernetes()
	status, handled = tools.Run(filepath.Base(args[0]), args[1:])
	if handled || len(args) < 2 {
		return status, handled
	}
	if slices.Contains([]string{self.Platform, self.APIServer, self.Controllers}, args[1]) {
		controlplane.ReconnectPromptly()
		// The platform knows every host that it may call by its address, so no name that a library looks up leaves the machine.
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, syscall.ENETUNREACH
		}}
	}
	var err error
	switch args[1] {
	case self.Platform:
		collectFrom(otherHeap)
		err = platform.Main()
	case self.APIServer:
		collectFrom(apiServerHeap)
		err = controlplane.APIServer(args[2:])
	case self.Controllers:
		collectFrom(otherHeap)
		err = controlplane.Controllers(args[2:])
	case self.Upstream:
		status, err = controlplane.Upstream(args[2], args[3:])
	case self.Pod:
		err = platform.Pod(args[2], args[3:])
	case self.Agent:
		err = kind.Agent()
	case self.NodeFiles:
		err = realnode.ServeFiles()
	case self.Command:
		status, err = command.Main()
	default:
		return 0, false
	}
	if exit, ok := errors.AsType[shell.Exit](err); ok {
		return int(exit), true
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "fatal:", err)
		return 1, true
	}
	return status, true
}
