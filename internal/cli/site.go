package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/cli/sitefile"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// siteFlags lead to the site file.
type siteFlags struct {
	path        string
	allowUnused bool
	// loaded is nil if there is no site file.
	loaded *sitefile.Site
	// partial holds the scenarios that lack some of the site's names, and so cannot be replayed alone without allowUnused.
	partial map[string]bool
}

func (s *siteFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.path, "site", "", "a `file` of your names, add-ons, images and allowances (default the one in relapse.yaml)")
	flags.BoolVar(&s.allowUnused, "allow-unused-names", false, "accept names in the site file that no selected scenario has")
	_ = cmd.MarkFlagFilename("site", "yaml", "yml")
}

// load reads the site file, checks it against the jobs, and puts its names in force.
func (s *siteFlags) load(cmd *cobra.Command, config gate.Config, jobs []job) (err error) {
	adopt(cmd.Flags().Changed("site"), &s.path, config.Site)
	adopt(cmd.Flags().Changed("allow-unused-names"), &s.allowUnused, config.AllowUnusedNames)
	if s.path == "" {
		return nil
	}
	s.loaded, err = sitefile.Load(cmd.Context(), s.path)
	if err != nil {
		return fmt.Errorf("site: %w", err)
	}
	var selected []harness.Scenario
	s.partial = map[string]bool{}
	for _, j := range jobs {
		if _, seen := s.partial[j.scenario.Name]; !seen {
			selected = append(selected, j.scenario)
			s.partial[j.scenario.Name] = s.loaded.CheckNames([]harness.Scenario{j.scenario}) != nil
		}
	}
	// A site that relapse.yaml names serves all that the file selects, even when only a part of that is run.
	if sameFile(s.path, config.Site) {
		selected = append(selected, configured(config)...)
	}
	if err := s.loaded.CheckNames(selected); err != nil && !s.allowUnused {
		return fmt.Errorf("site: %w; no selected scenario has it, and --allow-unused-names accepts that", err)
	}
	return nil
}

// configured is the scenarios that relapse.yaml selects. One that selects none leaves every scenario possible.
func configured(config gate.Config) (scenarios []harness.Scenario) {
	names, tags := config.Selection()
	if len(names)+len(tags) == 0 {
		return config.Catalogue
	}
	// The names and tags were checked as the file was read.
	scenarios, _ = config.Catalogue.Tagged(tags...)
	for _, name := range names {
		s, _, _ := config.Catalogue.Find(name)
		scenarios = append(scenarios, s)
	}
	return scenarios
}

// under lays the site under a job's scenario, and tells the platform of it.
func (s siteFlags) under(scenario harness.Scenario, hooks trace.Hooks) (harness.Scenario, trace.Hooks) {
	if s.loaded == nil {
		return scenario, hooks
	}
	hooks.Spec = chain(hooks.Spec, func(spec *wire.Spec) {
		own := s.loaded.Local
		spec.Site.Names = s.loaded.OwnNames()
		// The site's rules come first, so that they win over the scenario's.
		spec.Local.Images = slices.Concat(own.Images, spec.Local.Images)
		spec.Local.Commands = slices.Concat(own.Commands, spec.Local.Commands)
		spec.Local.Load = slices.Concat(own.Load, spec.Local.Load)
	})
	return s.loaded.Under(scenario), hooks
}

// chain makes one hook of two. The first may be nil.
func chain[T any](first, second func(T)) func(T) {
	return func(value T) {
		if first != nil {
			first(value)
		}
		second(value)
	}
}

// flags gives the site again, on the command line of one scenario.
func (s siteFlags) flags(scenario string) string {
	switch {
	case s.loaded == nil:
		return ""
	case s.partial[scenario]:
		return " --site " + text.Word(s.path) + " --allow-unused-names"
	}
	return " --site " + text.Word(s.path)
}

func siteCommand() *cobra.Command {
	return &cobra.Command{
		Use: "site FILE", Short: "Check a site file without booting anything, and show what it does", Args: cobra.ExactArgs(1),
		Long: `Check a site file, with its manifests, charts and programs, and show what it does. Each name must be one that some
scenario has.

Exits 0 if the file is sound, and 2 with its first mistake if not.`,
		Example: "  relapse site " + catalogue.SiteFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			known, err := localCatalogue()
			if err != nil {
				return err
			}
			loaded, err := sitefile.Load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if err := loaded.CheckNames(known); err != nil {
				return err
			}
			printSite(cmd.OutOrStdout(), loaded)
			return nil
		},
	}
}

func printSite(out io.Writer, s *sitefile.Site) {
	line := func(label, format string, args ...any) {
		fmt.Fprintf(out, "%-8s %s\n", label, text.Line(fmt.Sprintf(format, args...)))
	}
	for _, published := range slices.Sorted(maps.Keys(s.Names)) {
		line("name", "%s is %s", published, s.Names[published].Text)
	}
	for _, addon := range s.Addons {
		line("setup", "%s", addon)
	}
	for _, image := range s.Images {
		switch {
		case image.Succeeds:
			line("image", "%s succeeds at once", image.Image)
		case image.Program != "":
			line("image", "%s runs relapse's %s", image.Image, image.Program)
		default:
			line("image", "%s runs %s on this machine, as you", image.Image, text.Command(image.Command...))
		}
	}
	for _, image := range s.Load {
		line("load", "%s", image.Text)
	}
	for _, allowance := range s.Allow {
		line("allow", "%v", allowance)
	}
	for _, c := range s.Commands {
		typed := strings.Join(append([]string{c.Name}, c.Args...), " ")
		line("command", "%s answers %q with status %d", typed, text.Clip(c.Output, 60), c.Status)
	}
	fmt.Fprintln(out, "the site file is sound")
}
