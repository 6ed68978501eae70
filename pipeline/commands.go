// Package pipeline finds the causes of incidents from evidence, and repairs them:
// detect, diagnose, plan, apply, verify. It knows a platform only through its target file.
package pipeline

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/exit"
	"github.com/relapse-harness/relapse/internal/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// Commands are doctor and heal.
func Commands() []*cobra.Command { return []*cobra.Command{doctorCommand(), healCommand()} }

func targetFlag(cmd *cobra.Command) *string {
	defer cmd.MarkFlagFilename("target", "yaml", "yml", "json") //nolint:errcheck // The flag is defined on the next line.
	return cmd.Flags().String("target", "", "the target file (default $RELAPSE_TARGET)")
}

// examine never falls back to the user's kubeconfig: a platform has to be named.
func examine(cmd *cobra.Command, path string) (survey, error) {
	if path = cmp.Or(path, os.Getenv("RELAPSE_TARGET")); path == "" {
		return survey{}, errors.New("no target: give --target FILE, or set RELAPSE_TARGET")
	}
	target, err := format.LoadTarget(path)
	if err != nil {
		return survey{}, err
	}
	s := detect(cmd.Context(), access.New(target))
	return s, s.publish()
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Diagnose a platform, and change nothing", Args: cobra.NoArgs,
		Long: `Diagnose a platform, and change nothing.

Exits 0 if it is healthy, 1 if there are findings, and 3 if a configured system could not be checked.`,
		Example: "  relapse doctor --target lab.yaml\n  relapse run cns-flood --exec 'relapse doctor --json'",
	}
	target, asJSON := targetFlag(cmd), cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := examine(cmd, *target)
		if err != nil {
			return err
		}
		if !*asJSON {
			s.print(cmd.OutOrStdout())
		} else if err := json.NewEncoder(cmd.OutOrStdout()).Encode(s); err != nil {
			return err
		}
		if len(s.Findings) > 0 {
			return exit.With(exit.Failed)
		}
		return s.exit()
	}
	return cmd
}

func (s survey) exit() error {
	if s.incomplete() {
		return exit.With(exit.Inconclusive)
	}
	return nil
}

func healCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "heal", Short: "Diagnose a platform and repair it", Args: cobra.NoArgs,
		Long: `Diagnose a platform and print a plan. With --yes, apply the plan and verify it.

Exits 0 if all that was found is repaired or escalated, 1 if a plan failed or was not allowed,
and 3 if a configured system could not be checked.`,
		Example: "  relapse heal --target lab.yaml\n  relapse heal --target lab.yaml --yes --allow disruptive",
	}
	target, yes := targetFlag(cmd), cmd.Flags().Bool("yes", false, "apply the plan")
	allow := cmd.Flags().StringSlice("allow", nil, "disruptive: also take steps that affect other tenants")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, word := range *allow {
			if word != "disruptive" {
				return text.Unknown("value of --allow", word, []string{"disruptive"})
			}
		}
		s, err := examine(cmd, *target)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		s.print(out)
		plans := slices.DeleteFunc(s.diagnoses, func(d plan.Diagnosis) bool { return len(d.Steps) == 0 })
		if len(plans) > 0 && !*yes {
			fmt.Fprintln(out, "Nothing was changed. Give --yes to apply the plan.")
			return s.exit()
		}
		// Later plans depend on earlier ones, so the first that cannot be done stops the rest.
		for _, d := range plans {
			if len(*allow) == 0 && slices.ContainsFunc(d.Steps, func(s plan.Step) bool { return s.Disruptive }) {
				return exit.Error{Code: exit.Failed, Err: fmt.Errorf("the plan for %s was not started: it needs --allow disruptive", d.Findings[0].Cause)}
			}
			if err := apply(cmd.Context(), out, d); err != nil {
				return exit.Error{Code: exit.Failed, Err: err}
			}
		}
		return s.exit()
	}
	return cmd
}
