package platform

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

var _ = addSystem(system{
	name:  "ssh",
	after: []string{"kubernetes", "vcenter", "bosh", "nsx"},
	start: startSSH,
})

func startSSH(_ context.Context, p *platform) error {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return err
	}
	public, err := ssh.NewPublicKey(private.Public())
	if err != nil {
		return err
	}
	key, keyFile := pem.EncodeToMemory(block), p.path(siteDir, "id_ed25519")
	p.keepSecret(string(key))
	for _, host := range p.fleet.Hosts() {
		entry, err := host.Serve(public, keyFile)
		if err != nil {
			return fmt.Errorf("serve %s: %w", host.Name, err)
		}
		p.access.Operator.Hosts = append(p.access.Operator.Hosts, entry)
		p.keepSecret(host.Password)
	}
	wire.RunOn.Handle(p.server, func(_ context.Context, c wire.HostCommand) (result wire.HostResult, err error) {
		host, ok := p.fleet.Find(c.Host)
		if !ok {
			return result, fmt.Errorf("the platform has no host %q", c.Host)
		}
		result.Output, result.Status = host.Run(context.Background(), c.Command)
		return result, nil
	})
	return errors.Join(os.WriteFile(keyFile, key, 0o600), os.MkdirAll(p.path("home"), 0o700))
}

// tool gives a host one of the upstream clients that are linked into relapse. With no
// PATH and no other kubeconfig, it cannot start a plugin, an editor or a credential helper.
func (p *platform) tool(name string, env ...string) hosts.Command {
	return func(ctx context.Context, c *hosts.Call) error {
		if slices.ContainsFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "--kubeconfig") }) {
			return errors.New("--kubeconfig is not available on this host")
		}
		if name == "etcdctl" && (slices.Contains(c.Args, "lock") || slices.Contains(c.Args, "watch")) {
			return errors.New("lock and watch, which can run a program, are not available on this host")
		}
		binary, err := self.Binary()
		if err != nil {
			return err
		}
		cmd := exec.CommandContext(ctx, binary, c.Args...)
		cmd.Args[0], cmd.Dir, cmd.Env = name, p.path("home"), append([]string{"PATH=", "HOME=" + p.path("home")}, env...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Stdin, c.Stdout, c.Stderr, time.Second
		err = cmd.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return hosts.Exit(exit.ExitCode())
		}
		return err
	}
}
