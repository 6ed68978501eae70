package platform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/backend/embedded"
	"github.com/relapse-harness/relapse/sim/internal/backend/kind"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
)

// The API server waits for etcd by itself, so the two start side by side.
var _ = addSystem(system{name: "kubernetes", credentials: issueKubeconfigs, start: startKubernetes, inventory: networkInventory})

// chooseBackend makes the cluster and starts nothing.
func (p *platform) chooseBackend(ctx context.Context) error {
	config := backend.Config{
		Dir: p.dir, Port: p.ports[0], CA: p.ca, Workers: p.Workers, LeaderElection: p.LeaderElection, SmallAPIServer: p.SmallAPIServer,
		Log: p.log, Crash: p.crash, Record: p.record, Local: p.Local, Metrics: p.Metrics,
		MetricsPorts: [2]int(p.ports[1+2*etcd.Size:]), Upstream: p.Upstream, Distribution: p.Distribution(), VSphere: p.VCenter,
	}
	if !p.BOSH {
		config.ControlPlanes = min(p.ControlPlanes, etcd.Size)
	}
	p.closing.Lock()
	defer p.closing.Unlock()
	if p.backendName() == embeddedBackend {
		config.Record = p.record.RealOnKind()
		p.simulated = embedded.New(config)
		p.cluster = p.simulated
	} else {
		cluster, err := kind.New(ctx, config, engine.Engine(p.Engine), p.NodeImage)
		if err != nil {
			return err
		}
		p.cluster = cluster
	}
	p.access.Pace = p.cluster.Pace()
	p.access.Timers = p.cluster.Timers()
	p.access.ControlPlane, p.access.Workers = p.cluster.Nodes()
	return nil
}

var administrators = []string{"system:masters"}

// operator is who the remediation is to the API server.
func (p *platform) operator() pki.Subject {
	if p.Restricted {
		return pki.Subject{Name: record.OperatorUser}
	}
	return pki.Subject{Name: record.OperatorUser, Groups: administrators}
}

func issueKubeconfigs(p *platform) error {
	own := p.path(privateDir, "platform.conf")
	p.access.Harness.Kubernetes = &format.Kubernetes{Kubeconfig: p.path(privateDir, "harness.conf")}
	p.access.Operator.Kubernetes = &format.Kubernetes{Kubeconfig: p.path(siteDir, "kubeconfig")}
	for _, user := range []struct {
		pki.Subject
		dir, caFile, kubeconfig string
	}{
		{pki.Subject{Name: record.PlatformUser, Groups: administrators}, privateDir, p.caFile(), own},
		{pki.Subject{Name: record.HarnessUser, Groups: administrators}, privateDir, p.caFile(), p.access.Harness.Kubernetes.Kubeconfig},
		{p.operator(), siteDir, p.operatorCAFile(), p.access.Operator.Kubernetes.Kubeconfig},
	} {
		base, err := p.identity(p.ca, user.Subject, user.dir, user.Name)
		if err != nil {
			return fmt.Errorf("write the certificate of %s: %w", user.Name, err)
		}
		if err := kube.WriteConfig(user.kubeconfig, p.cluster.Server(), user.caFile, base); err != nil {
			return fmt.Errorf("write the kubeconfig of %s: %w", user.Name, err)
		}
	}
	judges := []string{"system:masters", record.JudgeGroup}
	judge := p.ca.Issue(pki.Subject{Name: record.HarnessUser, Groups: judges})
	fault := p.ca.Issue(pki.Subject{Name: record.FaultUser, Groups: judges})
	p.access.JudgeCert, p.access.JudgeKey = judge.Cert, judge.Key
	p.access.FaultCert, p.access.FaultKey = fault.Cert, fault.Key
	p.keepSecret(string(judge.Key), string(fault.Key))
	err := errors.Join(os.WriteFile(p.caFile(), p.ca.Cert, 0o600), os.WriteFile(p.operatorCAFile(), p.ca.Cert, 0o600))
	if err != nil {
		return fmt.Errorf("write the authority's certificate: %w", err)
	}
	p.admin, err = kube.Config(own)
	return err
}

func startKubernetes(ctx context.Context, p *platform) error {
	if p.LeaderElection {
		p.shortened("leader-elect-lease-duration", wire.LeaseDuration.String(), "15s")
		p.shortened("leader-elect-renew-deadline", wire.RenewDeadline.String(), "10s")
		p.shortened("leader-elect-retry-period", wire.RetryPeriod.String(), "2s")
	}
	if p.SmallAPIServer {
		p.shortened("max-requests-inflight", wire.FewRequests, "400")
		p.shortened("max-mutating-requests-inflight", wire.FewRequests, "200")
	}
	return p.cluster.Start(ctx, p.store, p.admin)
}

// networkInventory has what blocks traffic and is no object in Kubernetes.
func networkInventory(_ context.Context, p *platform) wire.Items {
	var all wire.Items
	if p.simulated == nil {
		return all
	}
	for _, rule := range p.simulated.Firewalls() {
		fields := map[string]string{
			"from": fmt.Sprintf("%+v", rule.From), "to": fmt.Sprintf("%+v", rule.To),
			"ports": fmt.Sprint(rule.Ports), "reject": strconv.FormatBool(rule.Reject),
		}
		all.Items = append(all.Items, wire.Item{System: string(record.Host), Resource: "firewalls", Name: rule.Name, Fields: fields})
	}
	return all
}
