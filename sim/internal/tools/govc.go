package tools

import (
	"slices"
	"strings"

	"github.com/vmware/govmomi/cli"
	// Each of these registers its govc commands.
	_ "github.com/vmware/govmomi/cli/about"
	_ "github.com/vmware/govmomi/cli/alarm"
	_ "github.com/vmware/govmomi/cli/cluster"
	_ "github.com/vmware/govmomi/cli/datacenter"
	_ "github.com/vmware/govmomi/cli/datastore"
	_ "github.com/vmware/govmomi/cli/device"
	_ "github.com/vmware/govmomi/cli/disk"
	_ "github.com/vmware/govmomi/cli/env"
	_ "github.com/vmware/govmomi/cli/events"
	_ "github.com/vmware/govmomi/cli/fields"
	_ "github.com/vmware/govmomi/cli/folder"
	_ "github.com/vmware/govmomi/cli/host"
	_ "github.com/vmware/govmomi/cli/host/maintenance"
	_ "github.com/vmware/govmomi/cli/logs"
	_ "github.com/vmware/govmomi/cli/metric"
	_ "github.com/vmware/govmomi/cli/object"
	_ "github.com/vmware/govmomi/cli/option"
	_ "github.com/vmware/govmomi/cli/permissions"
	_ "github.com/vmware/govmomi/cli/pool"
	_ "github.com/vmware/govmomi/cli/role"
	_ "github.com/vmware/govmomi/cli/session"
	_ "github.com/vmware/govmomi/cli/task"
	_ "github.com/vmware/govmomi/cli/version"
	_ "github.com/vmware/govmomi/cli/vm"
	_ "github.com/vmware/govmomi/cli/vm/disk"
	_ "github.com/vmware/govmomi/cli/vm/snapshot"
	_ "github.com/vmware/govmomi/cli/volume"
)

// govcAliases are what govc takes as a first word besides its commands' names.
var govcAliases = strings.Fields("datastore.delete object.collect help -h -help --help")

// govc reports any command that is not linked in as not modelled.
func govc(args []string) int {
	if len(args) > 0 && cli.Commands()[args[0]] == nil && !slices.Contains(govcAliases, args[0]) {
		return reportFailure("govc", notModelled("govc "+args[0]))
	}
	status := cli.Run(args)
	if status == 0 {
		// The answer stands even if the run cannot be told, so this leaves the status alone.
		report("govc", reportGap(args[0], args[1:]))
	}
	return status
}
