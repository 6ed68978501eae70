package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/rbac"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// remedy is the flags that describe the remediation under test.
type remedy struct {
	exec, rbacFile string
	daemon         bool
	env            []string
	// rbac is the content of rbacFile.
	rbac string
}

func (r *remedy) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&r.exec, "exec", harness.DefaultExec, "the remediation, as a shell command; true is no treatment")
	flags.BoolVar(&r.daemon, "daemon", false, "the remediation never exits: judge it once recovery holds, and then stop it")
	flags.StringVar(&r.rbacFile, "rbac", "", "give the remediation only the Kubernetes permissions of the roles and bindings in this `file`")
	flags.StringArrayVar(&r.env, "env", nil, "a `KEY=VALUE` setting for the remediation; can be repeated")
	_ = cmd.MarkFlagFilename("rbac", "yaml", "yml", "json")
}

func (r *remedy) load() error {
	if strings.TrimSpace(r.exec) == "" {
		return errors.New("--exec is empty; give true for no treatment")
	}
	for _, setting := range r.env {
		if err := remediation.CheckSetting(setting); err != nil {
			return fmt.Errorf("--env: %w", err)
		}
	}
	if r.rbacFile == "" {
		return nil
	}
	data, err := text.ReadFile(r.rbacFile, 1<<20)
	if r.rbac = string(data); err == nil {
		_, err = rbac.Grant(r.rbac)
	}
	if err != nil {
		return fmt.Errorf("--rbac %s: %w", r.rbacFile, err)
	}
	return nil
}

// flags gives the remedy again, on a command line. A secret is left to the caller's own environment.
func (r remedy) flags() (line string) {
	if r.exec != harness.DefaultExec {
		line += " --exec " + text.Word(r.exec)
	}
	if r.daemon {
		line += " --daemon"
	}
	if r.rbacFile != "" {
		line += " --rbac " + text.Word(r.rbacFile)
	}
	for _, setting := range r.env {
		if key, _, _ := strings.Cut(setting, "="); remediation.IsSecret(key) {
			line += fmt.Sprintf(` --env %s="$%[1]s"`, key)
		} else {
			line += " --env " + text.Word(setting)
		}
	}
	return line
}
