package platform

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
)

var _ = addSystem(system{
	name:        "etcd",
	credentials: prepareEtcd,
	start:       startEtcd,
	inventory:   func(ctx context.Context, p *platform) wire.Items { return p.etcd.Items(ctx) },
})

// memberArgument is the argument of a fault that acts on one member.
type memberArgument struct {
	Member int `json:"member" jsonschema:"minimum=0,maximum=2" jsonschema_description:"The member's index: 0, 1 or 2."`
}

func (p *platform) member(a memberArgument) (*etcd.Member, error) {
	if a.Member >= len(p.etcd.Members) {
		return nil, fmt.Errorf("etcd has no member %d: the scenario needs controlPlanes: 3", a.Member)
	}
	return p.etcd.Members[a.Member], nil
}

// etcdHosts are BOSH's masters, unless the members are static pods of simulated nodes.
func (p *platform) etcdHosts() (members []etcd.Host) {
	if p.simulatesKubeadm() {
		return p.addControlPlaneHosts()
	}
	for i := range etcd.Size {
		members = append(members, etcd.Host{
			Name: bosh.MemberName(p.Site.Seed, i), Hostname: fmt.Sprintf("master-%d.etcd.cfcr.internal", i), IP: fmt.Sprint("10.0.1.", 20+i),
		})
	}
	return members
}

func etcdLogName(member int) string { return "etcd-" + strconv.Itoa(member) }

// prepareEtcd lays out the members' files and issues their clients' certificates.
func prepareEtcd(p *platform) error {
	config := etcd.Config{
		Dir: p.path(privateDir, "etcd"), CA: p.etcdCA, Ports: [2 * etcd.Size]int(p.ports[1:]), Quota: int64(p.EtcdQuota),
		Hosts: p.etcdHosts(), Metrics: p.Metrics, Record: p.record, Aliases: []string{p.cluster.Host()},
		Log: func(member int) io.Writer { return p.log(etcdLogName(member)) },
	}
	var err error
	p.etcd, err = etcd.New(config)
	if err != nil {
		return fmt.Errorf("lay out the members' files: %w", err)
	}
	p.access.Operator.Etcd, p.access.Harness.Etcd = &format.Etcd{}, &format.Etcd{}
	for _, client := range []struct {
		user, dir string
		access    *format.Etcd
	}{
		{record.OperatorUser, siteDir, p.access.Operator.Etcd},
		{record.HarnessUser, privateDir, p.access.Harness.Etcd},
		{record.PlatformUser, privateDir, &p.store},
		{record.OperatorUser, privateDir, &p.hostEtcd},
	} {
		base, err := p.identity(p.etcdCA, pki.Subject{Name: client.user}, client.dir, "etcd-"+client.user)
		if err != nil {
			return fmt.Errorf("write the certificate of %s: %w", client.user, err)
		}
		// The remediation may delete its copy of the authority, so the others have their own.
		caFile := p.path(client.dir, etcd.CAFile)
		if err := os.WriteFile(caFile, p.etcdCA.Cert, 0o600); err != nil {
			return fmt.Errorf("write the authority's certificate for %s: %w", client.user, err)
		}
		*client.access = format.Etcd{
			Endpoints: p.etcd.Endpoints("127.0.0.1"),
			CAFile:    caFile,
			CertFile:  base + ".crt",
			KeyFile:   base + ".key",
		}
	}
	return nil
}

func startEtcd(ctx context.Context, p *platform) error {
	p.shortened("etcd election-timeout", etcd.Election.String(), "1s")
	if p.EtcdQuota > 0 {
		p.shortened("etcd quota-backend-bytes", strconv.FormatInt(int64(p.EtcdQuota), 10), "2147483648")
	}
	wire.EtcdLeader.Handle(p.server, func(ctx context.Context, _ wire.None) (int, error) { return p.etcd.Leader(ctx) })
	return p.etcd.Start(ctx)
}
