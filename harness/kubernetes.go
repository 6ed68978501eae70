package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file chooses the release of Kubernetes that a run has.

// oldestKubernetes is the first release that has every API which the platform and the judge use.
const oldestKubernetes wire.Minor = 30

// Release is a folder of upstream's control-plane binaries.
type Release struct {
	// Dir is an absolute path.
	Dir     string
	Version *version.Version
}

// LoadRelease checks that a folder has the three servers, all of one minor release.
func LoadRelease(ctx context.Context, dir string) (release Release, err error) {
	release.Dir, err = filepath.Abs(dir)
	if err != nil {
		return release, err
	}
	components := []string{self.KubeAPIServer, self.ControllerManager, self.Scheduler}
	versions := make([]*version.Version, len(components))
	failures := make([]error, len(components))
	var asking sync.WaitGroup
	for i, component := range components {
		asking.Go(func() { versions[i], failures[i] = versionOf(ctx, filepath.Join(release.Dir, component)) })
	}
	asking.Wait()
	for i, component := range components {
		if failures[i] != nil {
			return release, fmt.Errorf("the folder needs %s: %w", strings.Join(components, ", "), failures[i])
		}
		if versions[i].Minor() != versions[0].Minor() {
			return release, fmt.Errorf("%s is v%s, and %s is v%s: use one minor release", components[0], versions[0], component, versions[i])
		}
	}
	release.Version = versions[0]
	if wire.Minor(release.Version.Minor()) < oldestKubernetes {
		return release, fmt.Errorf("it has Kubernetes v%s, and relapse needs %s or later", release.Version, oldestKubernetes)
	}
	return release, nil
}

func versionOf(ctx context.Context, program string) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("ask %s for its version: %w", filepath.Base(program), err)
	}
	answer := strings.TrimSpace(string(output))
	parsed, err := version.Parse(strings.TrimPrefix(answer, "Kubernetes "))
	if err != nil {
		return nil, fmt.Errorf("%s --version printed %q, which is no version of Kubernetes", program, text.Clip(answer, 80))
	}
	return parsed, nil
}

// loadRelease reads the folder that the options or their site file name. The zero Release is the linked control plane.
func (o Options) loadRelease(ctx context.Context, files *Files) (Release, error) {
	dir, source := o.Kubernetes, "--kubernetes"
	// On kind the node image decides, so one site file serves both backends.
	if dir == "" && files.Site != nil && o.Backend != Kind {
		dir, source = files.Site.KubernetesDir(), "site: kubernetes"
	}
	if dir == "" {
		return Release{}, nil
	}
	if o.Backend == Kind {
		return Release{}, errors.New("--kubernetes is for the embedded backend: on kind, --node-image decides the version")
	}
	release, err := LoadRelease(ctx, dir)
	if err != nil {
		return release, fmt.Errorf("%s %s: %w", source, dir, err)
	}
	return release, nil
}

func (p *Platform) readVersion() error {
	info, err := p.clientset.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	running, err := version.Parse(info.GitVersion)
	if err != nil {
		return err
	}
	p.version, p.minor = info.GitVersion, wire.Minor(running.Minor())
	return nil
}

// checkRelease names the API server's version in the report, and ends a run whose incident needs a newer one.
func (r *run) checkRelease() error {
	p := r.platform
	r.evidence.update(func(result *Result) { result.Kubernetes = p.version })
	if p.minor >= r.Needs.Kubernetes {
		return nil
	}
	scenario := r.evidence.summary().Scenario
	r.facts.cannotHappen = fmt.Sprintf("%s needs Kubernetes %s or later, and this run has %s", scenario, r.Needs.Kubernetes, p.version)
	return errSettled
}
