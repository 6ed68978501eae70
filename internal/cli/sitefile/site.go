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

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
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
		if err := s.addLoad(image); err != nil {
			return nil, image.Errorf("%w", err)
		}
	}
	for _, step := range s.Setup {
		if err := s.addAddon(ctx, step); err != nil {
			return nil, step.Errorf("%w", err)
		}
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

func (s *Site) addLoad(image LocalImage) error {
	name := image.Text
	if image.isArchive() {
		name = s.locate(name)
		if _, err := os.Stat(name); err != nil {
			return fmt.Errorf("find the archive: %w", err)
		}
	}
	s.Local.Load = append(s.Local.Load, name)
	return nil
}

// CheckNames refuses a published name that none of the scenarios has, since it is most likely mistyped.
func (s *Site) CheckNames(scenarios []harness.Scenario) error {
	if len(s.Names) == 0 {
		return nil
	}
	var known []string
	for _, scenario := range scenarios {
		known = append(known, catalogue.Names(scenario)...)
	}
	slices.Sort(known)
	for _, published := range slices.Sorted(maps.Keys(s.Names)) {
		if !slices.Contains(known, published) {
			unknown := text.Unknown("name", published, slices.Compact(known))
			return s.Names[published].Errorf("%w", unknown)
		}
	}
	return nil
}

// Under returns the scenario with the site's names, add-ons and allowances.
func (s *Site) Under(scenario harness.Scenario) harness.Scenario {
	scenario.Variants = slices.Clone(scenario.Variants)
	for i, variant := range scenario.Variants {
		scenario.Variants[i].Build = func(seed harness.Site) harness.Incident {
			seed.Names = s.OwnNames()
			incident := variant.Build(seed)
			incident.Setup = s.setUp(incident.Setup)
			own := incident.Scope
			incident.Scope = &harness.Scope{Allow: func() []harness.Allowance { return slices.Concat(own.Allowances(), s.Allowances()) }}
			return incident
		}
	}
	return scenario
}

// setUp installs the add-ons before the scenario's own system, which may need them.
// From the first add-on that needs a namespace or a kind that is not yet there, the rest come after it.
func (s *Site) setUp(scenario harness.Step) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		later := s.Addons
		for len(later) > 0 {
			err := later[0].install(ctx, p)
			if isTooEarly(err) {
				break
			}
			if err != nil {
				return later[0].failure(err)
			}
			later = later[1:]
		}
		if scenario != nil {
			if err := scenario(ctx, p); err != nil {
				return fmt.Errorf("set the scenario up under the site file %s: %w", s.path, err)
			}
		}
		for _, addon := range later {
			if err := addon.install(ctx, p); err != nil {
				return addon.failure(err)
			}
		}
		return nil
	}
}
