package tools

import (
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

// otherFamilies begin the names of govc's commands that are not linked in.
var otherFamilies = strings.Fields(`cluster.draft cluster.group cluster.module cluster.override cluster.rule cluster.vlcm datastore.cluster
	datastore.disk datastore.maintenance datastore.vsan device.cdrom device.clock device.floppy device.model device.pci device.sata
	device.scsi device.serial device.usb disk.metadata disk.snapshot dvs export extension firewall gpu guest host.account host.autostart
	host.cert host.date host.esxcli host.option host.portgroup host.service host.storage host.tpm host.vnic host.vswitch import kms
	library license namespace sso storage tags vapp vcsa vlcm vm.check vm.dataset vm.guest vm.network vm.option vm.policy vm.rdm
	vm.target volume.snapshot vsan`)

func govc(args []string) int {
	if len(args) > 0 && cli.Commands()[args[0]] == nil {
		for _, family := range otherFamilies {
			if strings.HasPrefix(args[0], family+".") || args[0] == family && strings.Contains(family, ".") {
				return min(report("govc", notModelled("govc "+args[0])), 1)
			}
		}
	}
	return cli.Run(args)
}
