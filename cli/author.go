package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/scenariofile"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func newCommand() *cobra.Command {
	return &cobra.Command{
		Use: "new NAME", Short: "Write NAME.yaml, a commented scenario that runs and passes as it is", Args: cobra.ExactArgs(1),
		Example: "  relapse new our-outage\n  relapse new incidents/our-outage",
		RunE: func(cmd *cobra.Command, args []string) error {
			base := strings.TrimSuffix(args[0], ".yaml")
			var name step.Name
			if err := name.UnmarshalText([]byte(filepath.Base(base))); err != nil {
				return err
			}
			path := base + ".yaml"
			if filepath.Base(path) == catalogue.ConfigFile {
				return errors.New("relapse.yaml is the name of the settings; choose another")
			}
			if err := text.CreateFile(path, scenariofile.New(name)); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Try: relapse run %s\n", text.Line(path), text.Word(path))
			return nil
		},
	}
}

func lintCommand() *cobra.Command {
	return &cobra.Command{
		Use: "lint [FILE.yaml | FOLDER]...", Short: "Check scenario files without booting anything",
		Long: `Check scenario files without booting anything, or running any of their commands. With no argument, check
the files and folders that relapse.yaml names.

It warns of what the embedded backend would accept and not model.

Exits 0 if all are sound, even with warnings, and 2 with the first mistake in each that is not.`,
		Example: "  relapse lint our-outage.yaml\n  relapse lint incidents",
		RunE: func(cmd *cobra.Command, paths []string) error {
			files, mistakes := filesToLint(paths)
			var sound []harness.Scenario
			for _, file := range files {
				s, warnings, err := scenariofile.Lint(file)
				if err != nil {
					mistakes = errors.Join(mistakes, err)
					continue
				}
				sound = append(sound, s)
				printLinted(cmd, s, warnings)
			}
			_, sameName := catalogue.Catalogue{}.With(sound...)
			return errors.Join(mistakes, sameName)
		},
	}
}

// filesToLint returns the files that it can find, even if one of the paths is wrong.
func filesToLint(paths []string) (files []string, mistakes error) {
	if len(paths) == 0 {
		return configuredFiles()
	}
	for _, path := range paths {
		found, err := catalogue.Files(path)
		if err != nil {
			mistakes = errors.Join(mistakes, err)
			continue
		}
		files = append(files, found...)
	}
	return files, mistakes
}

func configuredFiles() (files []string, err error) {
	known, err := localCatalogue()
	if err != nil {
		return nil, err
	}
	for _, s := range known {
		if s.File != "" {
			files = append(files, s.File)
		}
	}
	if len(files) == 0 {
		return nil, errors.New("name a scenario file or a folder of them")
	}
	return files, nil
}

func printLinted(cmd *cobra.Command, s harness.Scenario, warnings []string) {
	incident := s.Variants[0].Build(harness.Site{})
	fmt.Fprintf(cmd.OutOrStdout(), "%s: %s has %s, and %s of its own\n",
		text.Line(s.File), s.Name, text.Count(len(incident.Checks), "check"), text.Count(len(incident.Invariants), "invariant"))
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", text.Line(warning))
	}
}
