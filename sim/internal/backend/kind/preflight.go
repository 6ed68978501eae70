package kind

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/client/engine"
)

//go:embed preflight.sh
var preflightScript string

// hostNames lead from an engine's VM to this machine's loopback. Only the engine's resolver knows them, and pods do not use it.
// See https://docs.docker.com/desktop/features/networking/ and --add-host in https://docs.podman.io/en/latest/markdown/podman-run.1.html.
var hostNames = map[engine.Engine]string{engine.Docker: "host.docker.internal", engine.Podman: "host.containers.internal"}

// defaultPools hold the subnets that the engines give to new networks.
var defaultPools = map[engine.Engine]string{engine.Docker: "172.16.0.0/12", engine.Podman: "10.89.0.0/16"}

// preflight tries, in one container, what kubeadm would take minutes to fail at. It returns this machine's address for the nodes.
func (c *Cluster) preflight(ctx context.Context, gateway string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	folder := filepath.Join(c.Dir, "private", "preflight")
	if err := os.MkdirAll(filepath.Join(folder, "marker"), 0o700); err != nil {
		return "", err
	}
	loopback, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("listen for the nodes: %w", err)
	}
	defer loopback.Close()
	_, port, _ := net.SplitHostPort(loopback.Addr().String())
	var bound atomic.Bool
	host := gateway
	if c.inVM {
		host = hostNames[c.engine]
	} else {
		go func() {
			if listener, err := listenOnGateway(ctx, net.JoinHostPort(gateway, port)); err == nil {
				bound.Store(true)
				context.AfterFunc(ctx, func() { listener.Close() })
			}
		}()
	}
	output, err := c.engine.Run(ctx, "run", "--rm", "--privileged", "--network", c.name, "--volume", folder+":/preflight:ro",
		"--entrypoint", "bash", c.image, "-c", preflightScript, "preflight", host, port, "/preflight")
	said := strings.Fields(output)
	switch {
	case slices.Contains(said, "not-mounted") || err != nil && strings.Contains(err.Error(), folder):
		return "", fmt.Errorf("%s cannot see %s, as happens with Snap's Docker and with folders that a VM does not share; "+
			"set TMPDIR to a folder in your home whose name does not begin with a dot", c.engine, filepath.Dir(c.Dir))
	case err != nil && c.inVM:
		return "", fmt.Errorf("start a container of the node image: %w", err)
	case err != nil:
		// Only the check has failed. If the nodes fail too, kind says why.
		fmt.Fprintln(c.Log("kind"), "the check before the nodes start could not run:", err)
		return gateway, nil
	case slices.Contains(said, "not-resolved"):
		return "", fmt.Errorf("containers cannot resolve %s, the name by which they reach this machine; use --backend embedded", host)
	case slices.Contains(said, "not-connected"):
		return "", c.unreachable(host, bound.Load())
	}
	for _, word := range said {
		address, ok := strings.CutPrefix(word, "address=")
		if ok {
			return address, nil
		}
	}
	return "", fmt.Errorf("the check before the nodes start gave %q", output)
}

func (c *Cluster) unreachable(host string, bound bool) error {
	switch {
	case c.inVM:
		return fmt.Errorf("containers cannot reach this machine's loopback at %s, where etcd runs; "+
			"check the VM's network settings and your firewall, or use --backend embedded", host)
	case bound:
		return fmt.Errorf("a firewall on this machine keeps containers from reaching it at %s, where etcd runs; "+
			"with ufw, allow them with: sudo ufw allow from %s", host, defaultPools[c.engine])
	default:
		return fmt.Errorf("the gateway %s is not an address of this machine, so %s runs in a VM or on another machine; "+
			"run relapse where the engine runs, or use --backend embedded", host, c.engine)
	}
}

// inotifyShortage is advice for nodes that have failed on a machine with few inotify instances. With none left, systemd, containerd and
// the kubelet fail: https://kind.sigs.k8s.io/docs/user/known-issues/#pod-errors-due-to-too-many-open-files
func inotifyShortage() error {
	const advised = 512
	limit := engine.InotifyInstances()
	if limit == 0 || limit >= advised {
		return nil
	}
	return fmt.Errorf("if a log says \"too many open files\", this machine's %d inotify instances have run out: "+
		"give a lower --parallel, or run sudo sysctl fs.inotify.max_user_instances=%d", limit, advised)
}
