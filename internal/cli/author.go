package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/scenariofile"
)

func newCommand() *cobra.Command {
	return &cobra.Command{
		Use: "new NAME", Short: "Write NAME.yaml, a commented scenario that runs and passes as it is", Args: cobra.ExactArgs(1),
		Example: "  relapse new our-outage\n  relapse new incidents/our-outage",
		RunE: func(cmd *cobra.Command, args []string) error {
			base := strings.TrimSuffix(args[0], ".yaml")
			var name scenariofile.Name
			if err := name.UnmarshalText([]byte(filepath.Base(base))); err != nil {
				return err
			}
			path := base + ".yaml"
			if filepath.Base(path) == catalogue.ConfigFile {
				return errors.New("relapse.yaml is the name of the settings; choose another")
			}
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if err != nil {
				return err
			}
			_, err = file.WriteString(scenariofile.New(name))
			if err := errors.Join(err, file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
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

Exits 0 if all are sound, and 2 with the first mistake in each that is not.`,
		Example: "  relapse lint our-outage.yaml\n  relapse lint incidents",
		RunE: func(cmd *cobra.Command, paths []string) (mistakes error) {
			var sound catalogue.Catalogue
			if len(paths) == 0 {
				known, err := localCatalogue()
				if sound = slices.DeleteFunc(known, func(s harness.Scenario) bool { return s.File == "" }); err != nil || len(sound) == 0 {
					return cmp.Or(err, errors.New("name a scenario file or a folder of them"))
				}
			}
			for _, path := range paths {
				files, err := catalogue.Files(path)
				if err != nil {
					mistakes, files = errors.Join(mistakes, err), nil
				}
				for _, file := range files {
					loaded, err := catalogue.Load(file)
					if mistakes = errors.Join(mistakes, err); err == nil {
						sound = append(sound, loaded...)
					}
				}
			}
			for _, s := range sound {
				incident := s.Variants[0].Build(0)
				fmt.Fprintf(cmd.OutOrStdout(), "%s: %s has %d checks, and %d invariants with the %d of every incident\n",
					text.Line(s.File), s.Name, len(incident.Checks), len(incident.Invariants), len(kit.Common()))
			}
			_, err := catalogue.Catalogue{}.With(sound...)
			return errors.Join(mistakes, err)
		},
	}
}
