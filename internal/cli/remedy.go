package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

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
	controlWatch   time.Duration
	env            []string
	alerting       alerting
	// rbac is the content of rbacFile.
	rbac string
}

func (r *remedy) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&r.exec, "exec", harness.DefaultExec, "the remediation, as a shell command; --exec true leaves the incident untreated")
	flags.BoolVar(&r.daemon, "daemon", false, "the remediation never exits: judge it once recovery holds, and then stop it")
	flags.DurationVar(&r.controlWatch, "control-watch", 0, "with --daemon, how long to watch it on a healthy system (default 10s)")
	r.addIdentityFlags(cmd)
	r.alerting.addFlags(cmd)
}

// addIdentityFlags are those that also hold for a remediation that something else starts.
func (r *remedy) addIdentityFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&r.rbacFile, "rbac", "",
		"give the remediation only the Kubernetes permissions of the roles and bindings in this `file`")
	flags.StringArrayVar(&r.env, "env", nil, "a `KEY=VALUE` setting for the remediation; can be repeated")
	_ = cmd.MarkFlagFilename("rbac", "yaml", "yml", "json")
}

func (r *remedy) load() error {
	switch {
	case strings.TrimSpace(r.exec) == "":
		return errors.New("--exec is empty; give true for no treatment")
	case r.controlWatch < 0:
		return errors.New("--control-watch must be more than 0")
	case r.controlWatch > 0 && !r.daemon:
		return errors.New("--control-watch needs --daemon")
	}
	for _, setting := range r.env {
		if err := remediation.CheckSetting(setting); err != nil {
			return fmt.Errorf("--env: %w", err)
		}
	}
	if err := r.loadRoles(); err != nil {
		return fmt.Errorf("--rbac %s: %w", r.rbacFile, err)
	}
	return r.alerting.load(r.daemon)
}

func (r *remedy) loadRoles() error {
	if r.rbacFile == "" {
		return nil
	}
	data, err := text.ReadFile(r.rbacFile, 1<<20)
	if err != nil {
		return err
	}
	r.rbac = string(data)
	_, err = rbac.Grant(r.rbac)
	return err
}

// flags gives the remedy again, on a command line. A secret is left to the caller's own environment.
func (r remedy) flags() (line string) {
	if r.exec != harness.DefaultExec {
		line += " --exec " + text.Word(r.exec)
	}
	if r.daemon {
		line += " --daemon"
	}
	if r.controlWatch > 0 {
		line += " --control-watch " + r.controlWatch.String()
	}
	if r.rbacFile != "" {
		line += " --rbac " + text.Word(r.rbacFile)
	}
	for _, setting := range r.env {
		key, _, _ := strings.Cut(setting, "=")
		if remediation.HoldsSecret(setting) {
			line += fmt.Sprintf(` --env %s="$%[1]s"`, key)
		} else {
			line += " --env " + text.Word(setting)
		}
	}
	return line + r.alerting.flags()
}
