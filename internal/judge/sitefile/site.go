package sitefile

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/replica"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Site is a site file that has been checked, with all that it names.
type Site struct {
	File
	// Local is what the platform is told.
	Local wire.Local
	// Addons has one for each step of Setup.
	Addons []Addon
	// Replica is nil unless the file names a capture.
	Replica *replica.Plan

	path string
	// dir is the file's folder, as an absolute path.
	dir string
}

// Load finds every mistake that can be found with no platform and no scenario. An error names the file and the line.
func Load(ctx context.Context, path string) (*Site, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	s := &Site{path: path, dir: dir}
	if err := strictyaml.Load(path, &s.File); err != nil {
		return nil, err
	}
	for _, c := range s.Commands {
		s.Local.Commands = append(s.Local.Commands, wire.CannedCommand(c))
	}
	for _, image := range s.Images {
		if err := s.addImage(image); err != nil {
			return nil, image.Errorf("%w", err)
		}
	}
	for _, image := range s.Load {
		if err := s.addLoad(image.Text); err != nil {
			return nil, image.Errorf("%w", err)
		}
	}
	for _, step := range s.Setup {
		if err := s.addAddon(ctx, step); err != nil {
			return nil, step.Errorf("%w", err)
		}
	}
	if err := s.addCapture(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// OwnNames are the site's names, by the published ones.
func (s *Site) OwnNames() map[string]string {
	names := map[string]string{}
	for published, own := range s.Names {
		names[published] = own.Text
	}
	return names
}

// KubernetesDir is the folder of the site's control-plane binaries. It is empty if the file names none.
func (s *Site) KubernetesDir() string {
	if s.Kubernetes == "" {
		return ""
	}
	return s.locate(s.Kubernetes)
}

func (s *Site) locate(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.dir, path)
}

// addImage looks a command up here, since the platform's process has no PATH.
func (s *Site) addImage(image Image) error {
	rule := wire.ImageRule{Image: image.Image, Program: image.Program, Succeeds: image.Succeeds}
	if len(image.Command) > 0 {
		program := image.Command[0]
		if strings.Contains(program, "/") {
			program = s.locate(program)
		}
		program, err := exec.LookPath(program)
		if err != nil {
			return fmt.Errorf("the command for %s cannot be run: %w", image.Image, err)
		}
		rule.Command, rule.Dir = append([]string{program}, image.Command[1:]...), s.dir
		rule.Env = []string{"PATH=" + os.Getenv("PATH")}
	}
	s.Local.Images = append(s.Local.Images, rule)
	return nil
}

func (s *Site) addLoad(name string) error {
	if isArchive(name) {
		name = s.locate(name)
		if _, err := os.Stat(name); err != nil {
			return fmt.Errorf("find the archive: %w", err)
		}
	}
	s.Local.Load = append(s.Local.Load, name)
	return nil
}

// CheckNames refuses a published name that is not among the known ones.
func (s *Site) CheckNames(known []string) error {
	for _, published := range slices.Sorted(maps.Keys(s.Names)) {
		if !slices.Contains(known, published) {
			return s.Names[published].Errorf("%w", text.Unknown("name", published, known))
		}
	}
	return nil
}
