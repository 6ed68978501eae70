package platform

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/pipeline/format"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

var _ = addSystem(system{
	name:      "ssh",
	after:     []string{"nodes", "control-plane", "vcenter", "bosh", "nsx"},
	start:     startSSH,
	inventory: func(_ context.Context, p *platform) wire.Items { return p.fleet.Items() },
})

func startSSH(ctx context.Context, p *platform) error {
	keyFile := p.path(siteDir, "id_ed25519")
	public, err := p.writeSSHKey(keyFile)
	if err != nil {
		return fmt.Errorf("make the remediation's key: %w", err)
	}
	if err := p.fleet.AddCanned(p.Local.Commands); err != nil {
		return err
	}
	p.publish(func(a *wire.Access) { p.fleet.Loopback = servers(a.Operator, p.cluster.Server()) })
	p.fleet.HarnessCert, p.fleet.HarnessKey = p.access.JudgeCert, p.access.JudgeKey
	for _, host := range p.fleet.Hosts() {
		entry, err := host.Serve(public, keyFile)
		if err != nil {
			return fmt.Errorf("serve %s: %w", host.Name, err)
		}
		p.publish(func(a *wire.Access) { a.Operator.Hosts = append(a.Operator.Hosts, entry) })
		p.keepSecret(host.Password)
	}
	wire.RunOn.Handle(p.server, func(call context.Context, c wire.HostCommand) (wire.HostResult, error) {
		host, ok := p.fleet.Find(c.Host)
		if !ok {
			return wire.HostResult{}, fmt.Errorf("the platform has no host %q", c.Host)
		}
		// The judge can give up on the command. What a finished command left in the background goes on.
		running, cancel := context.WithCancel(ctx)
		defer context.AfterFunc(call, cancel)()
		output, status := host.Run(running, c.Command)
		return wire.HostResult{Output: output, Status: status}, nil
	})
	return nil
}

func (p *platform) writeSSHKey(file string) (ssh.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	key := pem.EncodeToMemory(block)
	p.keepSecret(string(key))
	if err := os.WriteFile(file, key, 0o600); err != nil {
		return nil, err
	}
	return ssh.NewPublicKey(public)
}

// servers lists the addresses that the remediation is given.
func servers(target format.Target, apiServer string) []string {
	addresses := []string{hostOf(apiServer)}
	for _, endpoint := range target.Etcd.Endpoints {
		addresses = append(addresses, hostOf(endpoint))
	}
	for _, endpoint := range []*format.Endpoint{target.VCenter, target.NSX} {
		if endpoint != nil {
			addresses = append(addresses, hostOf(endpoint.URL))
		}
	}
	return addresses
}

// hostOf is the HOST:PORT of one of the platform's own URLs.
func hostOf(url string) string {
	address, _, _ := strings.Cut(strings.TrimPrefix(url, "https://"), "/")
	return address
}

// hostKube is the remediation's identity, for the kubectl of a host. It does not depend on the remediation's files.
func (p *platform) hostKube() (*rest.Config, error) {
	config, err := kube.Config(p.access.Operator.Kubernetes.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig for a host's kubectl: %w", err)
	}
	config.Dial = new(net.Dialer).DialContext
	return config, rest.LoadTLSFiles(config)
}
