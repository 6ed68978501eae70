package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/gate"
)

// adopt takes from relapse.yaml each value whose flag was not given. The selection and the site are taken elsewhere.
func (g *gating) adopt(cmd *cobra.Command, c gate.Config) {
	given := cmd.Flags().Changed
	g.known = c.Catalogue
	adopt(given("variants"), &g.variants, c.Variants)
	adopt(given("repeat"), &g.repeat, int(c.Repeat))
	adoptList(given("seed") || given("seeds"), &g.seeds, slices.Concat(c.Seeds...))
	adopt(given("backend"), &g.backend, c.Backend)
	adopt(given("node-image") || g.backend != string(harness.Kind), &g.nodeImage, c.NodeImage)
	adopt(given("parallel"), &g.parallel, int(c.Parallel))
	adopt(given("out"), &g.out, c.Out)
	adopt(given("stream"), &g.stream, c.Stream)
	adopt(given("baseline"), &g.baseline, c.Baseline)

	adopt(given("exec"), &g.exec, c.Exec)
	adopt(given("daemon"), &g.daemon, c.Daemon)
	adopt(given("control-watch") || !g.daemon, &g.controlWatch, time.Duration(c.ControlWatch))
	adopt(given("rbac"), &g.rbacFile, c.RBAC)
	adopt(given("timeout"), &g.timeout, time.Duration(c.Timeout))
	// Settings add up. The command line's come last, and so win.
	for _, setting := range slices.Backward(c.Env) {
		g.env = slices.Insert(g.env, 0, string(setting))
	}

	adoptList(given("rules"), &g.alerting.rules, c.Rules)
	adoptList(given("expect-alert"), &g.alerting.expect, c.ExpectAlert)
	adoptList(given("allow-alert"), &g.alerting.allow, c.AllowAlert)
	adopt(given("alert-webhook"), &g.alerting.webhook, c.AlertWebhook)
	adopt(given("metrics"), &g.alerting.metrics, c.Metrics)
	adopt(given("start-early") || !g.daemon, &g.alerting.startEarly, c.StartEarly)
}

func adopt[T comparable](given bool, flag *T, configured T) {
	if !given {
		*flag = cmp.Or(configured, *flag)
	}
}

func adoptList[List ~[]T, T any](given bool, flag *List, configured List) {
	if !given {
		*flag = configured
	}
}
