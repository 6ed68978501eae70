package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/judge/alerts"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// alerting is the flags that put a team's alerting rules under test.
type alerting struct {
	// An item of expect is NAME, or SCENARIO[/VARIANT]=NAME.
	rules, expect, allow []string
	webhook              string
	metrics, startEarly  bool

	loaded alerts.Rules
	// survey leaves each fault untreated, and only notes what fires.
	survey bool
}

// addRuleFlags are those that coverage has too.
func (a *alerting) addRuleFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&a.rules, "rules", nil,
		"evaluate the Prometheus rules or PrometheusRule manifests in this `file`; can be repeated")
	flags.StringArrayVar(&a.allow, "allow-alert", nil, "the `name` of an alert that may fire on a healthy system; can be repeated")
	_ = cmd.MarkFlagFilename("rules", "yaml", "yml", "json", "rules")
}

func (a *alerting) addFlags(cmd *cobra.Command) {
	a.addRuleFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&a.expect, "expect-alert", nil,
		"fail unless the alert of this `name` fires before the remediation; SCENARIO=NAME limits it to one scenario; can be repeated")
	flags.StringVar(&a.webhook, "alert-webhook", "", "post Alertmanager's webhook payload to this `URL`")
	flags.BoolVar(&a.metrics, "metrics", false, "give the remediation a Prometheus query endpoint, as --rules also does")
	flags.BoolVar(&a.startEarly, "start-early", false, "with --daemon, start it before the fault; any write before the fault is harm")
}

// load reads the rules, and checks the other flags against them.
func (a *alerting) load(daemon bool) error {
	switch {
	case a.startEarly && !daemon:
		return errors.New("--start-early needs --daemon")
	case len(a.rules) > 0:
	case len(a.expect) > 0:
		return errors.New("--expect-alert needs --rules")
	case len(a.allow) > 0:
		return errors.New("--allow-alert needs --rules")
	case a.webhook != "":
		return errors.New("--alert-webhook needs --rules")
	}
	if a.webhook != "" {
		if err := alerts.CheckWebhook(a.webhook); err != nil {
			return fmt.Errorf("--alert-webhook: %w", err)
		}
	}
	var err error
	a.loaded, err = alerts.Load(a.rules...)
	if err != nil {
		return err
	}
	known := a.loaded.Alerts()
	for _, item := range a.expect {
		_, name := splitExpected(item)
		if !slices.Contains(known, name) {
			return fmt.Errorf("--expect-alert: %w", text.Unknown("alert", name, known))
		}
	}
	return nil
}

// splitExpected gives an empty scope for an alert that every scenario has to cause.
func splitExpected(item string) (scope, name string) {
	scope, name, scoped := strings.Cut(item, "=")
	if !scoped {
		return "", item
	}
	return scope, name
}

// checkScopes refuses a SCENARIO=NAME that names no scenario, since it would expect nothing.
func (a alerting) checkScopes(find func(name string) error) error {
	for _, item := range a.expect {
		scope, _ := splitExpected(item)
		if scope == "" {
			continue
		}
		if err := find(scope); err != nil {
			return fmt.Errorf("--expect-alert %s: %w", item, err)
		}
	}
	return nil
}

// hook returns the hooks with the rules added, for one run of SCENARIO/VARIANT.
func (a alerting) hook(hooks trace.Hooks, variant string) trace.Hooks {
	hooks.StartEarly = hooks.StartEarly || a.startEarly
	if len(a.loaded) == 0 && !a.metrics {
		return hooks
	}
	config := alerts.Config{Rules: a.loaded, Allow: a.allow, Webhook: a.webhook, Survey: a.survey}
	for _, item := range a.expect {
		scope, name := splitExpected(item)
		if scope == "" || scope == variant || strings.HasPrefix(variant, scope+"/") {
			config.Expect = append(config.Expect, name)
		}
	}
	hooks.Alerts = alerts.New(config)
	adjust := hooks.Spec
	hooks.Spec = func(spec *wire.Spec) {
		if adjust != nil {
			adjust(spec)
		}
		spec.Metrics = true
	}
	return hooks
}

// flags gives the flags again, on a command line.
func (a alerting) flags() string {
	var line strings.Builder
	add := func(flag string, values ...string) {
		for _, value := range values {
			fmt.Fprintf(&line, " %s %s", flag, text.Word(value))
		}
	}
	add("--rules", a.rules...)
	add("--expect-alert", a.expect...)
	add("--allow-alert", a.allow...)
	if a.webhook != "" {
		add("--alert-webhook", alerts.RedactWebhook(a.webhook))
	}
	if a.metrics {
		line.WriteString(" --metrics")
	}
	if a.startEarly {
		line.WriteString(" --start-early")
	}
	return line.String()
}
