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
	"strings"
	"time"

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

// Find returns the first engine that answers. KIND_EXPERIMENTAL_PROVIDER chooses one, as it does for kind.
func Find(ctx context.Context) (Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	candidates := []Engine{Docker, Podman}
	if chosen := Engine(os.Getenv("KIND_EXPERIMENTAL_PROVIDER")); chosen == Docker || chosen == Podman {
		candidates = []Engine{chosen}
	}
	var silent error
	for _, e := range candidates {
		if _, err := exec.LookPath(string(e)); err != nil {
			continue
		}
		_, err := e.Run(ctx, "ps", "--quiet")
		if err == nil {
			return e, nil
		}
		silent = errors.Join(silent, fmt.Errorf("%s is installed but does not answer; start it, or use --backend embedded: %w", e, err))
	}
	return "", cmp.Or(silent, errors.New("the kind backend needs Docker or Podman, and neither is on PATH; install one, or use --backend embedded"))
}

// Ready finds an engine that has the node image. It pulls nothing.
func Ready(ctx context.Context, image string) (Engine, error) {
	e, err := Find(ctx)
	if err != nil {
		return "", err
	}
	if _, err := e.Run(ctx, "image", "inspect", "--", image); err != nil {
		return "", fmt.Errorf("%s does not have the node image %s\nget it with: %[1]s pull %[2]s\nor, with no registry, run make node-image and give --node-image", e, image)
	}
	return e, nil
}

// Run runs the engine's command and returns its output.
func (e Engine) Run(ctx context.Context, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, string(e), args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %s", e, args[0], text.LastLine(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(output)), err
}

// Environment is what the engine's command needs of the caller's environment.
func Environment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc([]string{"PATH=", "HOME=", "DOCKER_", "CONTAINER", "XDG_", "DBUS_"}, func(p string) bool { return strings.HasPrefix(entry, p) })
	})
}

// CreateNetwork makes a run's own network and returns its gateway.
func (e Engine) CreateNetwork(ctx context.Context, name, folder string, mtu int) (gateway string, err error) {
	option, format := "com.docker.network.driver.mtu", "{{(index .IPAM.Config 0).Gateway}}"
	if e == Podman {
		option, format = "mtu", "{{(index .Subnets 0).Gateway}}"
	}
	if _, err := e.Run(ctx, "network", "create", "--label", folderLabel+"="+folder, "--opt", fmt.Sprintf("%s=%d", option, mtu), name); err != nil {
		return "", err
	}
	return e.Run(ctx, "network", "inspect", "--format", format, name)
}

// Cluster is a kind cluster that relapse made.
type Cluster struct{ Name, Folder string }

// Clusters lists them, by their networks.
func (e Engine) Clusters(ctx context.Context) (clusters []Cluster, err error) {
	names, err := e.Run(ctx, "network", "ls", "--filter", "label="+folderLabel, "--format", "{{.Name}}")
	for name := range strings.FieldsSeq(names) {
		// A network that has just gone belonged to a run that has just ended.
		if folder, err := e.Run(ctx, "network", "inspect", "--format", `{{index .Labels "`+folderLabel+`"}}`, name); err == nil {
			clusters = append(clusters, Cluster{name, folder})
		}
	}
	return clusters, err
}

// KillNodes ends a cluster's containers at once. Left to itself, the engine would wait for systemd to shut down.
func (e Engine) KillNodes(ctx context.Context, cluster string) {
	if ids, _ := e.Run(ctx, "ps", "--quiet", "--filter", "label=io.x-k8s.kind.cluster="+cluster); ids != "" {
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
		return err
	}
	_, err = e.Run(ctx, "network", "rm", name)
	return err
}
