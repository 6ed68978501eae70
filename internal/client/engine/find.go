package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// answerTimeout is how long an engine may take to answer a simple question.
const answerTimeout = 30 * time.Second

// FindAll returns each engine that answers, Docker first. KIND_EXPERIMENTAL_PROVIDER chooses one, as it does for kind.
func FindAll(ctx context.Context) ([]Engine, error) {
	candidates := []Engine{Docker, Podman}
	chosen := Engine(os.Getenv("KIND_EXPERIMENTAL_PROVIDER"))
	if slices.Contains(candidates, chosen) {
		candidates = []Engine{chosen}
	}
	var found []Engine
	var problems []error
	for _, e := range candidates {
		_, err := exec.LookPath(string(e))
		if err != nil {
			continue
		}
		if err := e.check(ctx); err != nil {
			problems = append(problems, err)
			continue
		}
		found = append(found, e)
	}
	switch {
	case len(found) > 0:
		return found, nil
	case len(problems) > 0:
		return nil, errors.Join(problems...)
	case len(candidates) == 1:
		return nil, fmt.Errorf("KIND_EXPERIMENTAL_PROVIDER chooses %s, which is not on PATH", chosen)
	}
	return nil, errors.New("the kind backend needs Docker or Podman, and neither is on PATH; install one, or use --backend embedded")
}

func (e Engine) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// The podman-docker package installs a docker that is Podman, and kind would give it Docker's flags.
	version, _ := e.Run(ctx, "--version")
	if e == Docker && strings.HasPrefix(strings.ToLower(version), "podman") {
		return errors.New("docker is another name for Podman here; set KIND_EXPERIMENTAL_PROVIDER=podman")
	}
	if _, err := e.Run(ctx, "ps", "--quiet"); err != nil {
		return fmt.Errorf("%s is installed but does not answer; start it, or use --backend embedded: %w", e, err)
	}
	return nil
}

// Info is where and how an engine runs.
type Info struct {
	// InVM is true of Docker Desktop on every system, and of every engine on macOS.
	InVM     bool
	Rootless bool
	// Remote is the other machine that runs the engine, if it is known to be one.
	Remote string
}

// Describe asks the engine about itself.
func (e Engine) Describe(ctx context.Context) (Info, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	output, err := e.Run(ctx, "info", "--format", "{{json .}}")
	if err != nil {
		return Info{}, err
	}
	// The first two fields are Docker's, and Host is Podman's.
	var answer struct {
		OperatingSystem string
		SecurityOptions []string
		Host            struct{ Security struct{ Rootless bool } }
	}
	if err := json.Unmarshal([]byte(output), &answer); err != nil {
		return Info{}, fmt.Errorf("read the output of %s info: %w", e, err)
	}
	info := Info{
		InVM:     runtime.GOOS != "linux" || strings.Contains(answer.OperatingSystem, "Docker Desktop"),
		Rootless: answer.Host.Security.Rootless || slices.Contains(answer.SecurityOptions, "name=rootless"),
	}
	if e == Docker {
		// Without contexts there is no answer, and the backend's own check of the network then finds a remote engine.
		endpoint, _ := e.Run(ctx, "context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
		info.Remote = remoteHost(endpoint)
	}
	return info, nil
}

func remoteHost(endpoint string) string {
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Hostname() == "localhost" {
		return ""
	}
	address, err := netip.ParseAddr(parsed.Hostname())
	if err == nil && address.IsLoopback() {
		return ""
	}
	return parsed.Hostname()
}

// suits refuses an engine whose containers can never reach etcd and vCenter, which run on this machine.
func (e Engine) suits(ctx context.Context) error {
	info, err := e.Describe(ctx)
	switch {
	case err != nil:
		return err
	case info.Remote != "":
		return fmt.Errorf("%s runs on %s, and the nodes need this machine's files and ports; run relapse there, or use --backend embedded",
			e, info.Remote)
	case info.Rootless && !info.InVM:
		return fmt.Errorf("%s is rootless, so its nodes cannot reach etcd on this machine; use an engine that runs as root, "+
			"or --backend embedded", e)
	}
	return nil
}

// MissingImage is the error for an engine that would do, if it had the node image.
type MissingImage struct {
	Engine Engine
	Image  string
}

// Pullable is false for an image that is only ever built locally.
func (m MissingImage) Pullable() bool { return !strings.HasPrefix(m.Image, "localhost/") }

func (m MissingImage) Error() string {
	missing := fmt.Sprintf("%s does not have the node image %s\n", m.Engine, m.Image)
	if !m.Pullable() {
		return missing + "build it with: make node-image"
	}
	return missing + fmt.Sprintf("get it with: %s\nor set RELAPSE_PULL=1 to let relapse do that\n", text.Command(m.command()...)) +
		"or, with no registry, run make node-image and give --node-image"
}

func (m MissingImage) command() []string {
	image := m.Image
	// Podman does not assume Docker Hub.
	if m.Engine == Podman {
		image = Qualify(image)
	}
	return []string{string(m.Engine), "pull", image}
}

// Pull gets the image, and shows the engine's progress.
func (m MissingImage) Pull(ctx context.Context, progress io.Writer) error {
	command := m.command()
	pull := exec.CommandContext(ctx, command[0], "pull", "--", command[2])
	pull.Stdout, pull.Stderr = progress, progress
	if err := pull.Run(); err != nil {
		return fmt.Errorf("pull the node image %s: %w", m.Image, err)
	}
	return nil
}

// Qualify gives an image's name as containerd knows it, with its registry and its tag.
func Qualify(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return image
	}
	return reference.TagNameOnly(named).String()
}

// Ready finds an engine that can run the nodes and has their image. It pulls nothing, and returns a MissingImage instead.
func Ready(ctx context.Context, image string) (Engine, error) {
	found, err := FindAll(ctx)
	if err != nil {
		return "", err
	}
	var suitable []Engine
	var problems []error
	for _, e := range found {
		if err := e.suits(ctx); err != nil {
			problems = append(problems, err)
			continue
		}
		if _, err := e.Run(ctx, "image", "inspect", "--", image); err == nil {
			return e, nil
		}
		suitable = append(suitable, e)
	}
	if len(suitable) == 0 {
		return "", errors.Join(problems...)
	}
	return "", MissingImage{suitable[0], image}
}
