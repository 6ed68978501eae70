package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// gating is the flags of gate.
type gating struct {
	batch
	selection
	remedy
	settings
	baseline string
	update   bool
	repeat   int
}

func gateCommand() *cobra.Command {
	var g gating
	cmd := &cobra.Command{
		Use:   "gate [NAME[/VARIANT] | FILE.yaml]...",
		Short: "Fail if a remediation has got worse than its baseline",
		Long: `Run the selection and compare it with a baseline. relapse.yaml gives the selection, the remediation and the
budgets, and flags override it.

Exits 1 if a case that passed now fails, on any new harm, or on a recovery past its budget; 3 if a case
stays inconclusive or was not run; and 2 on bad input.`,
		Example: `  relapse gate --all --exec ./fix.sh --baseline baseline.json --update
  relapse gate --all --exec ./fix.sh --baseline baseline.json --repeat 3
  relapse gate --shard 2/4                       # the rest is in relapse.yaml`,
		ValidArgsFunction: completeScenario,
		RunE:              g.execute,
	}
	g.batch.addFlags(cmd)
	g.selection.addFlags(cmd)
	g.remedy.addFlags(cmd)
	g.settings.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&g.baseline, "baseline", "", "the `file` of outcomes to compare with")
	flags.BoolVar(&g.update, "update", false, "write the baseline from this run")
	flags.IntVar(&g.repeat, "repeat", 1, "run each case this many times; it passes only if all of them do")
	flags.IntVar(&g.retries, "retries", 2, "how often to run again what was inconclusive, or slower than its budget")
	return cmd
}

// adopt takes from relapse.yaml each value whose flag was not given.
func (g *gating) adopt(cmd *cobra.Command, c gate.Config) {
	given := cmd.Flags().Changed
	adopt(given("variants"), &g.variants, c.Variants)
	adopt(given("repeat"), &g.repeat, int(c.Repeat))
	adopt(given("backend"), &g.backend, c.Backend)
	adopt(given("node-image") || g.backend != "kind", &g.nodeImage, c.NodeImage)
	adopt(given("exec"), &g.exec, c.Exec)
	adopt(given("daemon"), &g.daemon, c.Daemon)
	adopt(given("rbac"), &g.rbacFile, c.RBAC)
	adopt(given("timeout"), &g.timeout, time.Duration(c.Timeout))
	adopt(given("baseline"), &g.baseline, c.Baseline)
	for _, setting := range slices.Backward(c.Env) {
		g.env = slices.Insert(g.env, 0, string(setting))
	}
}

func adopt[T comparable](given bool, flag *T, configured T) {
	if !given {
		*flag = cmp.Or(configured, *flag)
	}
}

func (g *gating) loadBaseline() (gate.Baseline, error) {
	if g.baseline == "" {
		return gate.Baseline{}, errors.New("no baseline: give --baseline FILE, or name one in relapse.yaml")
	}
	before, err := gate.Load(g.baseline)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && !g.update:
		return before, fmt.Errorf("the baseline %s does not exist; --update writes it", g.baseline)
	case !g.update || err != nil && !missing:
		return before, err
	}
	if _, err := report.Load(g.baseline); err == nil {
		return before, fmt.Errorf("%s is a report, which --update would destroy", g.baseline)
	}
	if err := writable(filepath.Dir(g.baseline)); err != nil {
		return before, fmt.Errorf("the baseline %s cannot be written: %w", g.baseline, err)
	}
	return before, nil
}

// plan takes its selection from the command line, else from relapse.yaml, else from the baseline.
func (g *gating) plan(cmd *cobra.Command, names []string, c gate.Config, before gate.Baseline) (jobs []job, err error) {
	seeds := c.Seeds
	if len(seeds) == 0 || cmd.Flags().Changed("seed") {
		seeds = []int64{g.seed}
	}
	if len(names) == 0 && !g.all {
		for _, name := range c.Scenarios {
			names = append(names, name.Text)
		}
		g.all = c.All
	}
	add := func(names []string, seeds ...int64) {
		choices, resolveErr := g.resolve(names)
		more, repeatErr := g.repeated(choices, g.remedy, seeds, g.repeat)
		jobs, err = append(jobs, more...), cmp.Or(err, resolveErr, repeatErr)
	}
	if len(names) > 0 || g.all || len(before.Cases) == 0 {
		add(names, seeds...)
		return jobs, err
	}
	for _, known := range before.Cases {
		if known.Backend == g.backend && (!cmd.Flags().Changed("seed") || known.Seed == g.seed) {
			add([]string{known.Scenario + "/" + known.Variant}, known.Seed)
		}
	}
	if len(jobs) == 0 && err == nil {
		return nil, errors.New("the baseline has no case for this backend and seed; name a scenario, or give --all")
	}
	return jobs, err
}

func (g *gating) execute(cmd *cobra.Command, names []string) error {
	config, err := g.settings.load(cmd)
	if err != nil {
		return err
	}
	g.adopt(cmd, config)
	g.known = config.Catalogue
	before, err := g.loadBaseline()
	if err := cmp.Or(err, g.remedy.load()); err != nil {
		return err
	}
	if g.retries < 0 {
		return errors.New("--retries must be 0 or more")
	}
	narrowed := len(names) > 0 || slices.ContainsFunc([]string{"seed", "all", "variants"}, cmd.Flags().Changed)
	jobs, err := g.plan(cmd, names, config, before)
	if err == nil {
		err = g.start(cmd, jobs)
	}
	if err != nil || cmd.Context().Err() != nil {
		return err
	}
	// A case that relapse.yaml no longer selects must not drop out in silence. One that a flag leaves out is the caller's choice.
	expected := gate.Baseline{Cases: slices.DeleteFunc(slices.Clone(before.Cases), func(c gate.Case) bool {
		its := func(j job) bool { return j.key() == c.Key }
		return c.Backend != g.backend || (narrowed || slices.ContainsFunc(jobs, its)) && !slices.ContainsFunc(g.jobs, its)
	})}
	if g.update {
		return g.write(cmd, before, expected)
	}
	if !slices.ContainsFunc(jobs, func(j job) bool { _, known := before.Find(j.key()); return known }) {
		// With nothing to compare, a pass would say nothing.
		expected = before
	}
	if err := g.confirmSlow(cmd.Context(), expected, config.Budgets); err != nil {
		return exit.Error{Code: exit.Inconclusive, Err: err}
	}
	changes := gate.Compare(expected, g.report(), config.Budgets)
	fmt.Fprintln(g.stdout)
	changes.Print(g.stdout)
	marked := changes.Mark(g.report())
	summary := changes.Markdown() + marked.Markdown()
	appendStepSummary(cmd, summary)
	if err := cmp.Or(marked.Write(g.out), jsonfile.Replace(filepath.Join(g.out, "summary.md"), []byte(summary))); err != nil {
		return exit.Error{Code: cmp.Or(changes.ExitCode(), exit.Inconclusive), Err: err}
	}
	return exit.With(changes.ExitCode())
}

// confirmSlow runs a case that was over its budget again with the machine to itself, so that noise alone fails nothing.
func (g *gating) confirmSlow(ctx context.Context, before gate.Baseline, budgets gate.Budgets) error {
	for range g.retries {
		for _, change := range gate.Compare(before, g.report(), budgets) {
			if change.Status != gate.OverBudget {
				continue
			}
			fmt.Fprintf(g.stdout, "%s was over its budget; running it again, alone\n", change.Key)
			if err := g.settle(ctx, slices.IndexFunc(g.jobs, func(j job) bool { return j.key() == change.Key })); err != nil {
				return err
			}
		}
	}
	return nil
}

// write replaces the cases that this run answers for, and keeps the others.
func (g *gating) write(cmd *cobra.Command, before, replaced gate.Baseline) error {
	all := g.report()
	appendStepSummary(cmd, all.Markdown())
	if n := all.Count(report.Inconclusive); n > 0 {
		return exit.Error{Code: exit.Inconclusive, Err: fmt.Errorf("the baseline was not written, since %d runs were inconclusive", n)}
	}
	before.Cases = slices.DeleteFunc(before.Cases, func(c gate.Case) bool { _, gone := replaced.Find(c.Key); return gone })
	after := before.With(all)
	if len(after.Cases) == 0 {
		return errors.New("the baseline was not written, since this shard has no case")
	}
	if err := after.Save(g.baseline); err != nil {
		return fmt.Errorf("the baseline was not written, and is as it was: %w", err)
	}
	fmt.Fprintf(g.stdout, "baseline: %s has %d cases\n", text.Line(g.baseline), len(after.Cases))
	return nil
}
