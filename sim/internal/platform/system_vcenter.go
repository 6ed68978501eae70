package platform

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"

	"github.com/vmware/govmomi/object"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
	"github.com/relapse-harness/relapse/sim/internal/systems/vcenter"
)

var _ = addSystem(system{
	name:      "vcenter",
	wanted:    func(spec wire.Spec) bool { return spec.VCenter },
	start:     startVCenter,
	inventory: vcenterInventory,
})

func vcenterInventory(_ context.Context, p *platform) wire.Items {
	files, err := p.vcenter.Files()
	if err != nil {
		return wire.Items{Items: p.vcenter.Items(), Unread: []string{"vcenter files"}}
	}
	return wire.Items{Items: append(p.vcenter.Items(), files...)}
}

// vCenter's address in the simulated site, from a range that is reserved for documentation.
var vcenterAddress = netip.MustParseAddrPort("192.0.2.2:443")

// vmArgument is the argument of a fault that acts on one VM.
type vmArgument struct {
	VM string `json:"vm" jsonschema_description:"The VM's name in vCenter. A * stands for any text, and the first VM that matches is taken."`
}

// vmTask starts a task on a VM.
type vmTask = func(*object.VirtualMachine) (*object.Task, error)

// runVMTask runs a task on the first VM that matches a pattern, and returns that VM's name.
func (p *platform) runVMTask(ctx context.Context, pattern string, start vmTask) (string, error) {
	name, err := p.vcenter.FirstVM(pattern)
	if err != nil {
		return "", err
	}
	return name, p.vcenter.RunTask(ctx, p.vcenterSession, name, start)
}

func startVCenter(_ context.Context, p *platform) error {
	v, err := vcenter.New(p.record, p.log("vcenter"))
	if err != nil {
		return err
	}
	p.vcenter = v
	inside, podAddress, err := p.cluster.Expose(vcenterAddress)
	if err != nil {
		return fmt.Errorf("give pods a way to vCenter: %w", err)
	}
	podHost, _, _ := net.SplitHostPort(podAddress)
	serving := p.ca.Server("127.0.0.1", podHost)
	v.Serve(inside, serving, false)
	operatorURL, err := p.listenForVCenter(serving, true)
	if err != nil {
		return err
	}
	ownURL, err := p.listenForVCenter(serving, false)
	if err != nil {
		return err
	}
	login := func(url, user, password string) format.Endpoint {
		return format.Endpoint{URL: url, Username: user, Password: password, CAFile: p.caFile()}
	}
	p.keepSecret(v.AdminPassword, v.ServicePassword, v.StoragePassword)
	p.publish(func(a *wire.Access) {
		podURL := "https://" + podAddress + "/sdk"
		a.Operator.VCenter = new(login(operatorURL, fixture.Administrator, v.AdminPassword))
		a.Operator.VCenter.CAFile = p.operatorCAFile()
		a.Harness.VCenter = new(login(ownURL, fixture.Administrator, v.AdminPassword))
		a.PodVCenter = login(podURL, fixture.VMOperatorAccount, v.ServicePassword)
		a.CSILogin = login(podURL, fixture.StorageAccount, v.StoragePassword)
	})

	supervisor := p.fleet.Add("supervisor", format.RoleSupervisor, "192.0.2.10")
	supervisor.PasswordOnly = true
	supervisor.Kube, err = p.hostKube()
	if err != nil {
		return err
	}
	appliance := p.fleet.Add("vcenter", format.RoleVCenter, vcenterAddress.Addr().String())
	appliance.Serves(int(vcenterAddress.Port()), hostOf(operatorURL))
	v.Install(appliance, supervisor)

	p.vcenterSession = &vsphere.Session{URL: ownURL, User: fixture.VMOperatorAccount, Password: v.ServicePassword, CA: p.ca.Cert}
	wire.VCenter.Handle(p.server, func(context.Context, wire.None) (wire.VCenterState, error) { return v.State(), nil })
	wire.CreateVolume.Handle(p.server, func(ctx context.Context, name string) (string, error) {
		return v.CreateVolume(ctx, p.vcenterSession, name)
	})
	return nil
}

// listenForVCenter serves the API on a loopback port, and returns its URL.
func (p *platform) listenForVCenter(serving *tls.Config, operator bool) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("open a port for the API: %w", err)
	}
	p.vcenter.Serve(l, serving, operator)
	return "https://" + l.Addr().String() + "/sdk", nil
}
