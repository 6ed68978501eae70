package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/cli/gate"
)

// settings is the flags that lead to relapse.yaml and its budgets.
type settings struct {
	config string
	budget time.Duration
}

func (s *settings) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.config, "config", catalogue.ConfigFile, "the `file` that holds the selection, the remediation and the budgets")
	cmd.Flags().DurationVar(&s.budget, "budget", 0, "the longest that any recovery may take, from the remediation's start")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml")
}

func (s settings) load(cmd *cobra.Command) (gate.Config, error) {
	config, err := loadConfig(s.config, cmd.Flags().Changed("config"))
	if err != nil {
		return gate.Config{}, err
	}
	if s.budget < 0 {
		return gate.Config{}, errors.New("--budget must be 0, for none, or more")
	}
	if cmd.Flags().Changed("budget") {
		config.Budgets = gate.Budgets{Recovery: gate.Duration(s.budget)}
	}
	return config, nil
}

func loadConfig(path string, mustExist bool) (gate.Config, error) {
	config, err := gate.LoadConfig(path)
	if errors.Is(err, fs.ErrNotExist) && !mustExist {
		return gate.Config{Catalogue: catalogue.BuiltIn()}, nil
	}
	return config, err
}

// localCatalogue has the built-in scenarios, and those that a relapse.yaml in this directory leads to.
func localCatalogue() (catalogue.Catalogue, error) {
	config, err := loadConfig(catalogue.ConfigFile, false)
	return config.Catalogue, err
}

// refuseEmpty refuses a flag that an unset variable has left empty, since that would turn its check off in silence.
func refuseEmpty(cmd *cobra.Command) error {
	for _, name := range []string{"exec", "rbac", "rules", "expect-alert", "alert-webhook", "tag"} {
		if !cmd.Flags().Changed(name) {
			continue
		}
		value := cmd.Flags().Lookup(name).Value
		given := []string{value.String()}
		if list, ok := value.(pflag.SliceValue); ok {
			given = list.GetSlice()
		}
		if len(given) == 0 || slices.ContainsFunc(given, func(item string) bool { return strings.TrimSpace(item) == "" }) {
			return fmt.Errorf("--%s is empty: give it a value, or leave the flag out", name)
		}
	}
	return nil
}
