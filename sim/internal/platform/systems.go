package platform

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
	"github.com/relapse-harness/relapse/sim/internal/systems/nsx"
	"github.com/relapse-harness/relapse/sim/internal/systems/vcenter"
)

// vCenter's address in the simulated site, from a range that is reserved for documentation.
var vcenterAddress = netip.MustParseAddrPort("192.0.2.2:443")

func (p *platform) startVCenter(ctx context.Context) error {
	if !p.VCenter {
		return nil
	}
	v, err := vcenter.New(p.record, p.log("vcenter"))
	if err != nil {
		return err
	}
	inside, podAddress, err := p.cluster.Expose(vcenterAddress)
	if err != nil {
		return err
	}
	podHost, _, _ := net.SplitHostPort(podAddress)
	serving := p.ca.Server("127.0.0.1", podHost)
	v.Serve(inside, serving, false)
	listen := func(operator bool) (string, error) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		v.Serve(l, serving, operator)
		return "https://" + l.Addr().String() + "/sdk", nil
	}
	operatorURL, operatorErr := listen(true)
	ownURL, ownErr := listen(false)
	if err := errors.Join(operatorErr, ownErr); err != nil {
		return err
	}
	p.access.Operator.VCenter = &format.Endpoint{URL: operatorURL, Username: fixture.Administrator, Password: v.AdminPassword, CAFile: p.caFile()}
	p.access.PodVCenter = format.Endpoint{URL: "https://" + podAddress + "/sdk", Username: fixture.VMOperatorAccount, Password: v.ServicePassword, CAFile: p.caFile()}
	p.access.CSILogin = format.Endpoint{URL: p.access.PodVCenter.URL, Username: fixture.StorageAccount, Password: v.StoragePassword, CAFile: p.caFile()}
	p.access.Harness.VCenter = &format.Endpoint{URL: ownURL, Username: fixture.Administrator, Password: v.AdminPassword, CAFile: p.caFile()}
	p.access.Secrets = append(p.access.Secrets, v.AdminPassword, v.ServicePassword, v.StoragePassword)

	supervisor := p.fleet.Add("supervisor", format.RoleSupervisor, "192.0.2.10")
	supervisor.PasswordOnly = true
	supervisor.Command("kubectl", p.tool("kubectl", "KUBECONFIG="+p.access.Operator.Kubernetes.Kubeconfig))
	v.Install(p.fleet.Add("vcenter", format.RoleVCenter, vcenterAddress.Addr().String()), supervisor)

	own := &vsphere.Session{URL: ownURL, User: fixture.VMOperatorAccount, Password: v.ServicePassword, CA: p.ca.Cert}
	wire.VCenter.Handle(p.server, func(context.Context, wire.None) (wire.VCenterState, error) { return v.State(), nil })
	wire.CreateVolume.Handle(p.server, func(_ context.Context, name string) (string, error) { return v.CreateVolume(ctx, own, name) })
	wire.IsolateVM.Handle(p.server, func(_ context.Context, name string) (wire.None, error) { return wire.None{}, v.Isolate(name) })
	wire.RotatePassword.Handle(p.server, func(_ context.Context, account string) (wire.None, error) {
		return wire.None{}, v.RotatePassword(account)
	})
	wire.TaskBurst.Handle(p.server, func(_ context.Context, d time.Duration) (wire.None, error) { v.Burst(d); return wire.None{}, nil })
	return nil
}

func (p *platform) startBOSH(ctx context.Context) error {
	if !p.BOSH {
		return nil
	}
	config, err := kube.Config(p.path(privateDir, "platform.conf"))
	if err != nil {
		return err
	}
	client, err := kube.Client(config)
	if err != nil {
		return err
	}
	etcdTLS, err := etcdclient.TLS(*p.access.Harness.Etcd)
	if err != nil {
		return err
	}
	operator, addon := p.access.Operator.Etcd, fixture.DNSAddon{Node: p.access.ControlPlane, Deadline: p.addonDeadline()}
	if p.NSX {
		addon.Node = p.access.Workers[p.AddonWorker]
	}
	deployment := bosh.New(ctx, bosh.Config{
		Site: p.Site, Fleet: p.fleet, Kube: client, Addon: addon, Log: p.log("bosh"),
		Etcd:    p.etcd,
		EtcdLog: func(member int) hosts.File { return p.logFile("etcd-" + strconv.Itoa(member)) },
		EtcdHealth: func(ctx context.Context, member int) error {
			byName := etcdTLS.Clone()
			byName.ServerName = p.etcd.Members[member].Hostname()
			return etcdclient.Health(ctx, byName, operator.Endpoints[member])
		},
		ControllerLog: hosts.File{Read: p.cluster.ControllerLog},
		Etcdctl: p.tool("etcdctl", "ETCDCTL_ENDPOINTS="+strings.Join(operator.Endpoints, ","),
			"ETCDCTL_CACERT="+operator.CAFile, "ETCDCTL_CERT="+operator.CertFile, "ETCDCTL_KEY="+operator.KeyFile),
		Workers: p.Workers, Kubelet: p.cluster.SetKubelet,
		KubeletLog: func(worker int) hosts.File {
			return hosts.File{Read: func() ([]byte, error) { return p.cluster.KubeletLog(worker) }}
		},
	})
	p.access.Operator.BOSH = &format.BOSH{Deployment: deployment.Name}
	p.access.Timers = append(p.access.Timers, wire.Timer{Name: "etcd post-start script's wait", Value: bosh.PostStartLimit.String(), Production: "2m0s"})
	if !p.NSX {
		return nil
	}
	return p.startNSX(ctx, deployment)
}

func (p *platform) addonDeadline() time.Duration {
	return 3 * time.Second * time.Duration(p.cluster.Pace())
}

func (p *platform) startNSX(ctx context.Context, deployment *bosh.Deployment) error {
	var state atomic.Pointer[wire.OverlayState]
	n := nsx.New(deployment, p.record, func(o nsx.Overlay) {
		p.cluster.SetOverlay(o)
		state.Store(&wire.OverlayState{MTU: o.MTU, Refusing: len(slices.DeleteFunc(slices.Clone(o.Sandbox), func(err error) bool { return err == nil }))})
	})
	wire.Overlay.Handle(p.server, func(context.Context, wire.None) (wire.OverlayState, error) { return *state.Load(), nil })
	l, err := tls.Listen("tcp", "127.0.0.1:0", p.ca.Server("127.0.0.1"))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: n.Handler(), ReadHeaderTimeout: time.Minute}
	go func() { p.crash(fmt.Errorf("serve NSX: %w", server.Serve(l))) }()
	p.access.Operator.NSX = &format.Endpoint{URL: "https://" + l.Addr().String(), Username: nsx.User, Password: n.Password, CAFile: p.caFile()}
	p.access.Secrets = append(p.access.Secrets, n.Password, nsx.User+":"+n.Password) // The second is a Basic header.
	p.access.Timers = append(p.access.Timers, wire.Timer{Name: "kube-dns progressDeadlineSeconds",
		Value: fmt.Sprintf("%s, and %s when the remediation runs the errand", p.addonDeadline(), bosh.OperatorPatience*p.addonDeadline()), Production: "10m0s"})
	wire.BreakOverlay.Handle(p.server, func(_ context.Context, f wire.OverlayFault) (string, error) { return n.Break(ctx, f.Cause, f.Worker) })
	return nil
}
