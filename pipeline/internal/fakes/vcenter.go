package fakes

import (
	"crypto/tls"
	"fmt"
	"testing"

	"github.com/vmware/govmomi/simulator"
	vimtypes "github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// VCenter adds vcsim to a platform. It puts one VM in each of the given states, and returns those VMs.
func VCenter(t *testing.T, s *access.Systems, states ...vimtypes.VirtualMachineConnectionState) []*simulator.VirtualMachine {
	t.Helper()
	model := simulator.VPX()
	model.Cluster, model.Machine = 0, len(states)
	if err := model.Create(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(model.Remove)
	var vms []*simulator.VirtualMachine
	for i, entity := range model.Map().All("VirtualMachine") {
		vm := entity.(*simulator.VirtualMachine)
		vm.Name = fmt.Sprint("node-", i)
		vm.Runtime.ConnectionState, vm.Runtime.PowerState = states[i], vimtypes.VirtualMachinePowerStatePoweredOff
		vms = append(vms, vm)
	}
	model.Service.TLS = &tls.Config{}
	server := model.Service.NewServer()
	t.Cleanup(server.Close)
	s.VCenter = &format.Endpoint{URL: server.URL.Host, Username: "me", Password: "secret", Insecure: true}
	return vms
}
