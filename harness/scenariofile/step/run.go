package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/hostcommand"
)

func init() {
	declare(definition[string]{
		key: "run", group: general, output: true,
		doc: "Runs a shell command in the file's folder, with kubectl, etcdctl and govc logged in as the harness. " +
			"With on, it runs on that simulated host instead, as root. With in, it runs in each pod of that workload.",
		example: "{on: master/0, run: monit summary, shows: [running]}",
		compile: shell,
	})
}

// CheckShell holds a script to the grammar of sh, which runs it.
func CheckShell(source string) error {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(source), "")
	if err != nil {
		return fmt.Errorf("in this script for sh, at %w", err)
	}
	if len(file.Stmts) == 0 {
		return errors.New("this script has no command")
	}
	return nil
}

func shell(c *Compiler, s Step, command string) Action {
	c.Refuse(s.Place, CheckShell(command))
	if s.In != "" {
		return eachPod(s.In, func(ctx context.Context, p *harness.Platform, pod *corev1.Pod) (string, error) {
			return p.RunIn(ctx, pod, "set -e\n"+command)
		})
	}
	if s.On == "" {
		c.WarnOfLacking(s.Place, hostcommand.LackingOverSSH(command))
		return func(ctx context.Context, p *harness.Platform) (string, error) {
			return p.Shell(ctx, c.Dir, "set -e\n"+command)
		}
	}
	c.requireHost(s.Place, s.On)
	c.WarnOfLacking(s.Place, hostcommand.Lacking(command))
	return func(ctx context.Context, p *harness.Platform) (string, error) { return p.RunOn(ctx, s.On, command) }
}

// WarnOfLacking warns of commands that no simulated host has. Real nodes have more.
func (c *Compiler) WarnOfLacking(at strictyaml.Place, commands []string) {
	if c.Needs.RealNodes {
		return
	}
	for _, name := range commands {
		c.Warn(at, "the simulated hosts have no command "+name+" (run commands on a host to see what it has)")
	}
}

func (c *Compiler) requireHost(at strictyaml.Place, host string) {
	switch {
	case host == "vcenter" || host == "supervisor":
		c.uses(at, "vcenter")
	case host == "director" || slices.Contains(masters, host) || strings.HasPrefix(host, "worker/"):
		c.uses(at, "bosh")
	case slices.Contains(c.nodes(), host):
		c.UsesNodeHosts = true
	case c.Needs.NSX:
		// The ESXi hosts have the site's own names, so any name may be right.
	default:
		c.Refuse(at, OneOf("host", host, slices.Concat([]string{"vcenter", "supervisor", "director", "worker/0"}, masters, c.nodes())...))
	}
}

// nodes are hosts too, under their own names.
func (c *Compiler) nodes() []string {
	names := []string{"control-plane"}
	if c.Needs.ControlPlanes == len(controlPlanes) && !c.Has("bosh") {
		names = slices.Clone(controlPlanes)
	}
	for i := range c.Needs.Workers {
		names = append(names, fmt.Sprintf("worker-%d", i))
	}
	return names
}
