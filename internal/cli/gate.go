package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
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
	repetition
	baseline             string
	update, allowFailing bool
}

func gateCommand() *cobra.Command {
	var g gating
	cmd := &cobra.Command{
		Use:   "gate [NAME[/VARIANT] | FILE.yaml[/VARIANT]]...",
		Short: "Fail if a remediation has got worse than its baseline",
		Long: `Run scenarios, and compare their verdicts with a baseline. Write the baseline once with --update, and commit it.
relapse.yaml gives the scenarios, the remediation and the time budgets, and flags override it.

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
	g.repetition.addFlags(cmd, "run each case this many times; it passes only if all of them do")
	flags := cmd.Flags()
	flags.Lookup("exec").DefValue = "" // The gate has no default remediation.
	flags.StringVar(&g.baseline, "baseline", "", "the `file` of outcomes to compare with")
	flags.BoolVar(&g.update, "update", false, "write the baseline from this run")
	flags.BoolVar(&g.allowFailing, "allow-failing", false, "with --update, write the baseline even if no case in it passes")
	flags.IntVar(&g.retries, "retries", 2, "how many times to retry a run that was inconclusive or over its budget")
	return cmd
}

func (g *gating) execute(cmd *cobra.Command, names []string) error {
	config, err := g.settings.load(cmd)
	if err != nil {
		return err
	}
	g.adopt(cmd, config)
	before, err := g.loadBaseline()
	if err != nil {
		return err
	}
	if err := g.remedy.load(); err != nil {
		return err
	}
	switch {
	case g.retries < 0:
		return errors.New("--retries must be 0 or more")
	case g.allowFailing && !g.update:
		return errors.New("--allow-failing needs --update")
	}
	jobs, err := g.plan(cmd, names, config, before)
	if err != nil {
		return err
	}
	g.configuration, g.hidden = &config, []string{g.config, g.baseline}
	if err := g.start(cmd, jobs); err != nil || cmd.Context().Err() != nil {
		return err
	}
	narrowed := len(names) > 0 || slices.ContainsFunc([]string{"seed", "seeds", "all", "tag", "variants"}, cmd.Flags().Changed)
	expected := g.answersFor(before, jobs, narrowed)
	if g.update {
		return g.write(cmd, expected)
	}
	// With nothing to compare, a pass would say nothing.
	if len(before.Only(func(key gate.Key) bool { return hasCase(jobs, key) }).Cases) == 0 {
		expected = before
	}
	return g.compare(cmd, expected, config.Budgets)
}

func hasCase(jobs []job, key gate.Key) bool {
	return slices.ContainsFunc(jobs, func(j job) bool { return j.key() == key })
}

// answersFor is the part of the baseline that this command must have run. planned has the jobs of every shard.
func (g *gating) answersFor(before gate.Baseline, planned []job, narrowed bool) gate.Baseline {
	return before.Only(func(key gate.Key) bool {
		// A case that relapse.yaml no longer selects must not drop out in silence. One that a flag leaves out is the caller's choice.
		dropped := !narrowed && !hasCase(planned, key)
		return key.Backend == g.backend && (dropped || hasCase(g.jobs, key))
	})
}

func (g *gating) loadBaseline() (gate.Baseline, error) {
	if g.baseline == "" {
		return gate.Baseline{}, errors.New("no baseline: give --baseline FILE, or name one in relapse.yaml")
	}
	before, err := gate.Load(g.baseline)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && !g.update:
		return before, fmt.Errorf("the baseline %s does not exist; --update writes it", g.baseline)
	case err != nil && !missing:
		return before, err
	case !g.update:
		return before, nil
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
	if len(names)+len(g.tags) == 0 && !g.all {
		names, g.tags = c.Selection()
		g.all = c.All
	}
	if len(names)+len(g.tags) > 0 || g.all || len(before.Cases) == 0 {
		jobs, err = g.planNames(names, g.seedsOr(g.seed))
	} else {
		jobs, err = g.planBaseline(cmd, before)
	}
	if err != nil || cmd.Flags().Changed("exec") {
		return jobs, err
	}
	for i, j := range jobs {
		jobs[i].exec = cmp.Or(c.ExecFor(j.key()), c.Exec)
		if jobs[i].exec == "" {
			return nil, fmt.Errorf("%s/%s has no remediation to test: give --exec, or exec in %s.\n"+
				"To gate relapse's own pipeline, give its command: %s", j.scenario.Name, j.variant.Name, g.config, harness.DefaultExec)
		}
	}
	return jobs, nil
}

func (g *gating) planNames(names []string, seeds []int64) ([]job, error) {
	choices, err := g.resolve(names)
	if err != nil {
		return nil, err
	}
	return g.repeated(choices, g.remedy, seeds, g.repeat)
}

func (g *gating) planBaseline(cmd *cobra.Command, before gate.Baseline) (jobs []job, err error) {
	anySeed := !cmd.Flags().Changed("seed") && !cmd.Flags().Changed("seeds")
	for _, known := range before.Cases {
		if known.Backend != g.backend || !anySeed && !slices.Contains(g.seedsOr(g.seed), known.Seed) {
			continue
		}
		more, err := g.planNames([]string{known.Scenario + "/" + known.Variant}, []int64{known.Seed})
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, more...)
	}
	if len(jobs) == 0 {
		return nil, errors.New("the baseline has no case for this backend and seed; name a scenario, or give --all")
	}
	return jobs, nil
}

func (g *gating) compare(cmd *cobra.Command, expected gate.Baseline, budgets gate.Budgets) error {
	if err := g.confirmSlow(cmd.Context(), expected, budgets); err != nil {
		return exit.Error{Code: exit.Inconclusive, Err: err}
	}
	changes := gate.Compare(expected, g.report(), budgets)
	fmt.Fprintln(g.stdout)
	changes.Print(g.stdout)
	marked := changes.Mark(g.report())
	summary := changes.Markdown() + marked.Markdown()
	appendStepSummary(cmd, summary)
	err := marked.Write(g.out)
	if err == nil {
		err = jsonfile.Replace(filepath.Join(g.out, "summary.md"), []byte(summary))
	}
	if err != nil {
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

// write records the cases that this run has judged, removes those that are no longer selected, and keeps the others.
func (g *gating) write(cmd *cobra.Command, expected gate.Baseline) error {
	all := g.report()
	appendStepSummary(cmd, all.Markdown())
	now := gate.Of(all)
	undecided := now.Count(report.Inconclusive)
	after, err := gate.Update(g.baseline, func(present gate.Baseline) (gate.Baseline, error) {
		next := present.Only(func(key gate.Key) bool { return !expected.Has(key) || now.Has(key) }).With(now.Cases)
		switch {
		case undecided > 0 && undecided == len(now.Cases):
			return next, exit.Error{Code: exit.Inconclusive, Err: errors.New("every case was inconclusive")}
		case len(next.Cases) == 0:
			return next, errors.New("this shard has no case")
		case next.Count(report.Pass) == 0 && !g.allowFailing:
			return next, exit.Error{Code: exit.Failed, Err: errNothingPasses}
		}
		return next, nil
	})
	if err != nil {
		return fmt.Errorf("the baseline was not written: %w", err)
	}
	headline := fmt.Sprintf("baseline: %s is written; %s", text.Line(g.baseline), gate.Failures(after.Count(report.Fail), len(after.Cases)))
	fmt.Fprintln(g.stdout, headline)
	// The failures are now the baseline's own, so a CI system must not count them against this build.
	marked := gate.Compare(now, all, gate.Budgets{}).Mark(all)
	marked.Gate.Headline = headline
	if err := marked.Write(g.out); err != nil {
		return exit.Error{Code: exit.Inconclusive, Err: err}
	}
	if undecided > 0 {
		left := fmt.Errorf("%d of %d cases were inconclusive, and are left as they were in the baseline", undecided, len(now.Cases))
		return exit.Error{Code: exit.Inconclusive, Err: left}
	}
	return nil
}

var errNothingPasses = errors.New("no case in it passes, so the gate could never see a regression.\n" +
	"Check the remediation's command and the names in your site file, or give --allow-failing if this is really where you start")
