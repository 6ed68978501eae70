package node

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

// newShell is the container's world, which its program, its probes and kubectl exec share.
func (inst *instance) newShell(env []string) shell.Shell {
	n, resolver := inst.pod.node, inst.pod.resolver()
	root, remove := n.scratchFolder("/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/"+inst.id[:12], "fs")
	inst.removeRoot = remove
	files := inst.pod.files(root, inst.spec, env, resolver)
	dial := inst.sockets.dialer(resolver.Dial)
	world := shell.Shell{
		Hostname: inst.pod.hostname(), Dir: inst.spec.WorkingDir, Env: env, Files: files, NotModelled: n.NotModelled,
		Dial: dial, Commands: inst.nativeCommands(),
		Listen: func(port uint16) (net.Listener, error) {
			return inst.sockets.listener(n.Network.Listen(resolver.From, port))
		},
		LookupHost: func(ctx context.Context, name string) (addresses []string, err error) {
			ips, err := resolver.Lookup(ctx, name)
			for _, ip := range ips {
				addresses = append(addresses, ip.Unmap().String())
			}
			return addresses, err
		},
	}
	if inst.image.neutral && inst.pod.isCaptured() {
		return world
	}
	token, _ := files.ReadFile(accountDir + "token") // A pod need not have one.
	ca, err := files.ReadFile(accountDir + "ca.crt")
	if err != nil {
		ca = n.CA.Cert
	}
	world.Kube = &rest.Config{
		Host: "https://" + net.JoinHostPort(network.APIServerIP, "443"), BearerToken: string(token), QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca}, Proxy: kube.NoProxy, Dial: dial,
	}
	return world
}

func (p *pod) hostname() string {
	pod := p.latest.Load()
	if pod.Spec.HostNetwork {
		return p.node.name
	}
	return cmp.Or(pod.Spec.Hostname, pod.Name)
}

// execError is how runc says that a command is not in the image.
func execError(name string) error {
	return fmt.Errorf("unable to start container process: exec: %q: executable file not found in $PATH", name)
}

func runScript(ctx context.Context, inst *instance) int {
	return inst.runInShell(ctx, fixture.ShellCommand(inst.spec))
}

// runAsScript is for a site's image that is to be taken for a shell image.
func runAsScript(ctx context.Context, inst *instance) int {
	argv := slices.Concat(inst.spec.Command, inst.spec.Args)
	if len(argv) == 0 {
		return idle(ctx, inst)
	}
	return inst.runInShell(ctx, argv)
}

func (inst *instance) runInShell(ctx context.Context, argv []string) int {
	argv = expandAll(argv, inst.shell.Env)
	if !inst.shell.Has(argv[0]) {
		inst.startErr = execError(argv[0])
		return 0
	}
	streams := shell.Streams{Stdout: inst.log, Stderr: inst.log, Terminal: inst.spec.TTY}
	if inst.stdin != nil {
		streams.Stdin = inst.stdin
	}
	return inst.shell.Run(ctx, argv, streams)
}

func (inst *instance) runProgram(ctx context.Context, main program.Main, tag string) int {
	pod := inst.pod.latest.Load()
	process := &program.Process{
		Pod: pod.Name, Namespace: pod.Namespace, Tag: tag, Args: expandAll(inst.spec.Args, inst.shell.Env), Output: inst.log,
		Getenv: inst.shell.Getenv, Kube: rest.CopyConfig(inst.shell.Kube), Dial: inst.shell.Dial, Listen: inst.shell.Listen,
		ReadFile: func(name string) ([]byte, error) { return inst.shell.Files.ReadFile(inst.shell.Abs(name)) },
		WriteFile: func(name string, content []byte) error {
			return shell.WriteFile(inst.shell.Files, inst.shell.Abs(name), content)
		},
		HoldMemory: inst.holdMemory, NotModelled: inst.pod.node.NotModelled,
	}
	process.Kube.Wrap(clientErrors{inst.log, utilcache.NewExpiring()}.wrap)
	if pod.Spec.HostNetwork {
		process.Intercept = func(address netip.AddrPort) {
			n := inst.pod.node
			context.AfterFunc(inst.alive, n.Network.Intercept(n.name, n.Place().IP, address))
		}
	}
	if inst.image.standIn {
		process.StandIn, process.Listen = inst.standIn(), inst.listenAsStandIn
	}
	if err := main(ctx, process); err != nil {
		fmt.Fprintln(inst.log, err)
		return 1
	}
	return 0
}
