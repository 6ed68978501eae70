package platform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/backend/embedded"
	"github.com/relapse-harness/relapse/sim/internal/backend/kind"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

const (
	siteDir    = rundir.Site
	privateDir = "private"
)

func (p *platform) boot(ctx context.Context) (err error) {
	p.ca, p.etcdCA = pki.NewCA("lab"), pki.NewCA("etcd")
	if p.record, err = record.Open(p.dir, p.crash); err != nil {
		return err
	}
	p.fleet = &hosts.Fleet{Record: p.record, Log: p.log("hosts")}
	p.access.Operator.Name, p.access.Operator.StateDir = site.Name(p.Site, "lab"), p.path(siteDir, "state")
	ports, err := reservePorts()
	if err != nil {
		return err
	}
	if err := p.chooseBackend(ctx, ports[0]); err != nil {
		return err
	}
	store, err := p.prepareEtcd([2 * etcd.Size]int(ports[1:]))
	if err != nil {
		return fmt.Errorf("prepare etcd: %w", err)
	}
	p.access.Pace, p.access.Timers = p.cluster.Pace(), append(p.cluster.Timers(),
		wire.Timer{Name: "etcd heartbeat-interval", Value: etcd.Heartbeat.String(), Production: "100ms"},
		wire.Timer{Name: "etcd election-timeout", Value: etcd.Election.String(), Production: "1s"})
	if p.LeaderElection {
		p.access.Timers = append(p.access.Timers,
			wire.Timer{Name: "leader-elect-lease-duration", Value: wire.LeaseDuration.String(), Production: "15s"},
			wire.Timer{Name: "leader-elect-renew-deadline", Value: wire.RenewDeadline.String(), Production: "10s"},
			wire.Timer{Name: "leader-elect-retry-period", Value: wire.RetryPeriod.String(), Production: "2s"})
	}
	if p.EtcdQuota > 0 {
		p.access.Timers = append(p.access.Timers, wire.Timer{Name: "etcd quota-backend-bytes", Value: strconv.FormatInt(p.EtcdQuota, 10), Production: "2147483648"})
	}
	wire.CutOff.Handle(p.server, func(_ context.Context, address netip.Addr) (wire.None, error) {
		return wire.None{}, p.cluster.CutOff(address)
	})
	p.access.ControlPlane, p.access.Workers = p.cluster.Nodes()
	if err := p.issueKubeconfigs(); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return p.etcd.Start(ctx) })
	group.Go(func() error { return p.cluster.Start(ctx, store) })
	group.Go(func() error { return p.startVCenter(ctx) })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := p.startBOSH(ctx); err != nil {
		return err
	}
	return p.serveHosts()
}

func (p *platform) chooseBackend(ctx context.Context, port int) (err error) {
	config := backend.Config{
		Dir: p.dir, Port: port, CA: p.ca, Workers: p.Workers, LeaderElection: p.LeaderElection,
		Kubeconfig: p.path(privateDir, "platform.conf"), Log: p.log, Crash: p.crash,
	}
	p.closing.Lock()
	defer p.closing.Unlock()
	if p.Engine == "" {
		p.cluster = embedded.New(config)
	} else {
		p.cluster, err = kind.New(ctx, config, engine.Engine(p.Engine), p.NodeImage)
	}
	return err
}

// prepareEtcd returns how the API server reaches the members.
func (p *platform) prepareEtcd(ports [2 * etcd.Size]int) (store format.Etcd, err error) {
	config := etcd.Config{
		Dir: p.path(privateDir, "etcd"), CA: p.etcdCA, Ports: ports, Quota: p.EtcdQuota, Record: p.record, Aliases: []string{p.cluster.Host()},
		Log: func(member int) io.Writer { return p.log("etcd-" + strconv.Itoa(member)) },
	}
	for i := range config.Names {
		config.Names[i] = bosh.MemberName(p.Site, i)
	}
	if p.etcd, err = etcd.New(config); err != nil {
		return store, err
	}
	client := func(user, dir string) format.Etcd {
		base, issueErr := p.identity(p.etcdCA, pki.Subject{Name: user}, dir, "etcd-"+user)
		err = errors.Join(err, issueErr)
		return format.Etcd{Endpoints: p.etcd.Endpoints("127.0.0.1"), CAFile: p.path(siteDir, "etcd-ca.crt"), CertFile: base + ".crt", KeyFile: base + ".key"}
	}
	p.access.Operator.Etcd = new(client(record.OperatorUser, siteDir))
	p.access.Harness.Etcd = new(client(record.HarnessUser, privateDir))
	store = client(record.PlatformUser, privateDir)

	wire.EtcdLeader.Handle(p.server, func(context.Context, wire.None) (int, error) { return p.etcd.Leader(context.Background()) })
	wire.MoveLeader.Handle(p.server, func(_ context.Context, none wire.None) (wire.None, error) {
		return none, p.etcd.MoveLeader(context.Background())
	})
	onMember := func(index int, act func(*etcd.Member) error) (wire.None, error) {
		if index < 0 || index >= etcd.Size {
			return wire.None{}, fmt.Errorf("there is no etcd member %d", index)
		}
		return wire.None{}, act(p.etcd.Members[index])
	}
	wire.ReplaceConfig.Handle(p.server, func(_ context.Context, f wire.MemberFault) (wire.None, error) {
		return onMember(f.Member, func(m *etcd.Member) error { return m.ReplaceConfig(f.BadKeypair) })
	})
	wire.ExpireCertificate.Handle(p.server, func(_ context.Context, index int) (wire.None, error) {
		return onMember(index, func(m *etcd.Member) error { return m.Reissue(time.Now().Add(-time.Minute)) })
	})
	return store, errors.Join(err, os.WriteFile(store.CAFile, p.etcdCA.Cert, 0o600))
}

func (p *platform) caFile() string { return p.path(siteDir, "ca.crt") }

func (p *platform) issueKubeconfigs() error {
	err := os.WriteFile(p.caFile(), p.ca.Cert, 0o600)
	issue := func(user, dir, file string, groups ...string) string {
		base, issueErr := p.identity(p.ca, pki.Subject{Name: user, Groups: groups}, dir, user)
		err = errors.Join(err, issueErr, kube.WriteConfig(p.path(dir, file), p.cluster.Server(), p.caFile(), base))
		return p.path(dir, file)
	}
	issue(record.PlatformUser, privateDir, "platform.conf", "system:masters")
	p.access.Harness.Kubernetes = &format.Kubernetes{Kubeconfig: issue(record.HarnessUser, privateDir, "harness.conf", "system:masters")}
	groups := []string{"system:masters"}
	if p.Restricted {
		groups = nil
	}
	p.access.Operator.Kubernetes = &format.Kubernetes{Kubeconfig: issue(record.OperatorUser, siteDir, "kubeconfig", groups...)}
	return err
}
