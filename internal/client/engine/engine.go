// Package engine is the container engine that the kind backend runs on: Docker or Podman.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kind/pkg/apis/config/defaults"
	"sigs.k8s.io/kind/pkg/cluster"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// DefaultNodeImage is kind's stock image.
const DefaultNodeImage = defaults.Image

// Engine is the name of the engine's command.
type Engine string

// The engines.
const (
	Docker Engine = "docker"
	Podman Engine = "podman"
)

// folderLabel marks a network as relapse's, and holds the folder of the run that owns it.
// The network has the name of its cluster.
const folderLabel = "relapse.folder"

// Run runs the engine's command and returns its output.
func (e Engine) Run(ctx context.Context, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, string(e), args...).Output()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok {
		// Docker can end its message with a hint about --help, so the last line is not enough.
		err = fmt.Errorf("%s %s: %s", e, args[0], cmp.Or(tail(string(exit.Stderr)), exit.Error()))
	}
	return strings.TrimSpace(string(output)), err
}

func tail(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" || strings.Contains(line, "level=warning") })
	return text.Line(strings.Join(lines[max(len(lines)-4, 0):], " "))
}

// Environment is what the engine's command needs of the caller's environment.
func Environment() []string {
	var needed []string
	for _, entry := range os.Environ() {
		for _, prefix := range []string{"PATH=", "HOME=", "DOCKER_", "CONTAINER", "XDG_", "DBUS_"} {
			if strings.HasPrefix(entry, prefix) {
				needed = append(needed, entry)
			}
		}
	}
	return needed
}

// CreateNetwork makes a run's own network and returns its gateway.
func (e Engine) CreateNetwork(ctx context.Context, name, folder string, mtu int) (gateway string, err error) {
	option, format := "com.docker.network.driver.mtu", "{{(index .IPAM.Config 0).Gateway}}"
	if e == Podman {
		option, format = "mtu", "{{(index .Subnets 0).Gateway}}"
	}
	_, err = e.Run(ctx, "network", "create", "--label", folderLabel+"="+folder, "--opt", fmt.Sprintf("%s=%d", option, mtu), name)
	if err != nil {
		return "", err
	}
	return e.Run(ctx, "network", "inspect", "--format", format, name)
}

// Cluster is a kind cluster that relapse made.
type Cluster struct{ Name, Folder string }

// Clusters lists them, by their networks.
func (e Engine) Clusters(ctx context.Context) (clusters []Cluster, err error) {
	names, err := e.Run(ctx, "network", "ls", "--filter", "label="+folderLabel, "--format", "{{.Name}}")
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsSeq(names) {
		// A network that has just gone belonged to a run that has just ended.
		folder, err := e.Run(ctx, "network", "inspect", "--format", `{{index .Labels "`+folderLabel+`"}}`, name)
		if err == nil {
			clusters = append(clusters, Cluster{name, folder})
		}
	}
	return clusters, nil
}

// InotifyInstances is how many the nodes of all clusters can have together. It is 0 where that is not known.
func InotifyInstances() int {
	setting, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances") // Only Linux has it.
	limit, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	return limit
}

// NodeFolder is where each node has a folder of its run.
const NodeFolder = "/relapse"

// SeesFolder reports whether a cluster's nodes still have their run's folder, which this process may be unable to see.
func (e Engine) SeesFolder(ctx context.Context, cluster string) bool {
	files, _ := e.Run(ctx, "exec", cluster+"-control-plane", "ls", NodeFolder) // A node that does not run sees nothing.
	return files != ""
}

// KillNodes ends a cluster's containers at once. Left to itself, the engine would wait for systemd to shut down.
func (e Engine) KillNodes(ctx context.Context, cluster string) {
	ids, _ := e.Run(ctx, "ps", "--quiet", "--filter", "label=io.x-k8s.kind.cluster="+cluster)
	if ids != "" {
		_, _ = e.Run(ctx, append([]string{"kill"}, strings.Fields(ids)...)...)
	}
}

// Provider is kind, on this engine.
func (e Engine) Provider(options ...cluster.ProviderOption) *cluster.Provider {
	choice := cluster.ProviderWithDocker()
	if e == Podman {
		choice = cluster.ProviderWithPodman()
	}
	return cluster.NewProvider(append(options, choice)...)
}

// Remove deletes a cluster's containers, volumes and network.
func (e Engine) Remove(ctx context.Context, name string) error {
	e.KillNodes(ctx, name)
	// kind edits a kubeconfig as it deletes, and would take the user's if it were given none.
	scratch, err := os.MkdirTemp("", "kind")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := e.Provider().Delete(name, filepath.Join(scratch, "config")); err != nil {
		return fmt.Errorf("delete the nodes of %s: %w", name, err)
	}
	_, err = e.Run(ctx, "network", "rm", name)
	return err
}
