package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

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
			if err := (harness.Files{Site: loaded}).CheckNames(known...); err != nil {
				return err
			}
			printDistribution(cmd.OutOrStdout(), loaded.Distribution, known)
			if err := printRelease(cmd, loaded.KubernetesDir()); err != nil {
				return fmt.Errorf("%s: kubernetes: %w", args[0], err)
			}
			printCapture(cmd.OutOrStdout(), loaded, harness.Names(known...))
			printSite(cmd.OutOrStdout(), loaded)
			return nil
		},
	}
}

func printDistribution(out io.Writer, asked harness.Distribution, known catalogue.Catalogue) {
	if asked == "" {
		return
	}
	var others []string
	for _, s := range known {
		if !s.Variants[0].Has(asked) {
			others = append(others, s.Name)
		}
	}
	fmt.Fprintf(out, "distribution %s, for %s\n", asked, text.Count(len(known)-len(others), "scenario"))
	if len(others) > 0 {
		fmt.Fprintf(out, "left as they are: %s\n", strings.Join(others, ", "))
	}
}

func printRelease(cmd *cobra.Command, dir string) error {
	if dir == "" {
		return nil
	}
	release, err := harness.LoadRelease(cmd.Context(), dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "version  Kubernetes v%s, from %s\n", release.Version, text.Line(dir))
	return nil
}

// printCapture takes the names that scenarios use, since only a run shows which objects its scenario has.
func printCapture(out io.Writer, s *sitefile.Site, scenarioNames []string) {
	laid := s.Replica
	if laid == nil {
		return
	}
	lines := func(label string, all ...string) {
		for _, line := range all {
			fmt.Fprintf(out, "%-8s %s\n", label, text.Line(line))
		}
	}
	lines("capture", fmt.Sprintf("%s is a %s of Kubernetes %s", s.Capture.Text, laid.Layout, cmp.Or(laid.Version, "of an unknown version")))
	for _, kind := range slices.Sorted(maps.Keys(laid.Loaded)) {
		lines("loaded", fmt.Sprintf("%d %s", len(laid.Loaded[kind]), kind))
	}
	lines("stand-in", "every container: it idles or ends with 0, and none of the capture's commands is run",
		fmt.Sprintf("%s with no hosts, which only the capture's pods use", text.Count(len(laid.Nodes), "simulated node")))
	lines("stand-in", laid.StandsIn.Lines()...)
	lines("left out", "events, finalizers and the values of Secrets")
	lines("left out", laid.LeftOut.Lines()...)
	lines("lacks", laid.Lacks...)
	for _, problem := range laid.Problems {
		lines("skipped", problem.String())
	}
	shared := slices.DeleteFunc(laid.Namespaces(), func(name string) bool {
		return !slices.ContainsFunc(scenarioNames, func(published string) bool { return cmp.Or(s.OwnNames()[published], published) == name })
	})
	if len(shared) > 0 {
		lines("collides", "scenarios have namespaces of the same names: "+strings.Join(shared, ", "))
	}
	lines("collides", "where the scenario has an object of the same name, the scenario wins, and the run's report lists the object")
}

func printSite(out io.Writer, s *sitefile.Site) {
	line := func(label, format string, args ...any) {
		fmt.Fprintf(out, "%-8s %s\n", label, text.Line(fmt.Sprintf(format, args...)))
	}
	for _, published := range slices.Sorted(maps.Keys(s.Names)) {
		line("name", "%s is %s", published, s.Names[published].Text)
	}
	for _, job := range slices.Sorted(maps.Keys(s.Metrics.Jobs)) {
		line("metrics", "the job %s is %s", job, s.Metrics.Jobs[job])
	}
	for _, name := range slices.Sorted(maps.Keys(s.Metrics.Labels)) {
		line("metrics", "every series has %s=%q", name, s.Metrics.Labels[name])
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
