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

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/cli/gate"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// gateRunner has the flags of gate.
type gateRunner struct {
	*runner
	again                repetition
	budget               budgetFlag
	baseline             string
	update, allowFailing bool
}

func gateCommand() *cobra.Command {
	g := &gateRunner{runner: newRunner()}
	g.Exec = "" // The gate has no default remediation.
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
		RunE: g.loaded(g.execute),
	}
	g.attach(cmd)
	g.addShardFlag()
	g.addSelectionFlags(cmd)
	g.budget.add(cmd)
	g.again.addFlags(cmd, "run each case this many times; it passes only if all of them do")
	flags := cmd.Flags()
	flags.StringVar(&g.baseline, "baseline", "", "the `file` of outcomes to compare with")
	flags.BoolVar(&g.update, "update", false, "write the baseline from this run")
	flags.BoolVar(&g.allowFailing, "allow-failing", false, "with --update, write the baseline even if no case in it passes")
	flags.IntVar(&g.batch.Retries, "retries", 2, "how many times to retry a run that was inconclusive or over its budget")
	return cmd
}

func (g *gateRunner) execute(names []string) error {
	switch {
	case g.batch.Retries < 0:
		return errors.New("--retries must be 0 or more")
	case g.allowFailing && !g.update:
		return errors.New("--allow-failing needs --update")
	}
	budgets, err := g.budget.or(g.cmd, g.file.Budgets)
	if err != nil {
		return err
	}
	if !g.cmd.Flags().Changed("baseline") {
		g.baseline = g.file.Baseline
	}
	g.Hide = []string{g.baseline}
	before, err := g.loadBaseline()
	if err != nil {
		return err
	}
	jobs, err := g.plan(names, before)
	if err != nil {
		return err
	}
	if err := g.start(jobs); err != nil || g.cmd.Context().Err() != nil {
		return err
	}
	narrowed := len(names) > 0 || slices.ContainsFunc([]string{"seed", "seeds", "all", "tag", "variants"}, g.cmd.Flags().Changed)
	expected := g.answersFor(before, jobs, narrowed)
	if g.update {
		return g.write(expected)
	}
	// With nothing to compare, a pass would say nothing.
	if len(before.Only(func(key gate.Key) bool { return hasCase(jobs, key) }).Cases) == 0 {
		expected = before
	}
	return g.compare(expected, budgets)
}

func hasCase(jobs []batch.Job, key gate.Key) bool {
	return slices.ContainsFunc(jobs, func(j batch.Job) bool { return keyOf(j) == key })
}

// answersFor is the part of the baseline that this command must have run. planned has the jobs of every shard.
func (g *gateRunner) answersFor(before gate.Baseline, planned []batch.Job, narrowed bool) gate.Baseline {
	return before.Only(func(key gate.Key) bool {
		// A case that relapse.yaml no longer selects must not drop out in silence. One that a flag leaves out is the caller's choice.
		dropped := !narrowed && !hasCase(planned, key)
		return key.Backend == string(g.Backend) && (dropped || hasCase(g.batch.Jobs(), key))
	})
}

func (g *gateRunner) loadBaseline() (gate.Baseline, error) {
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
	if err := batch.Writable(filepath.Dir(g.baseline)); err != nil {
		return before, fmt.Errorf("the baseline %s cannot be written: %w", g.baseline, err)
	}
	return before, nil
}

// plan takes its selection from the command line, else from relapse.yaml, else from the baseline.
func (g *gateRunner) plan(names []string, before gate.Baseline) (jobs []batch.Job, err error) {
	given := g.cmd.Flags().Changed
	if len(names)+len(g.tags) == 0 && !g.all {
		names, g.tags = g.file.Selection()
		g.all = g.file.All
	}
	if !given("variants") {
		g.variants = g.file.Variants
	}
	if !given("repeat") && g.file.Repeat > 0 {
		g.again.repeat = int(g.file.Repeat)
	}
	anySeed := !given("seed") && !given("seeds")
	if anySeed {
		g.again.seeds = slices.Concat(g.file.Seeds...)
	} else if given("seed") {
		g.again.seeds = config.Seeds{g.Seed}
	}
	if len(names)+len(g.tags) > 0 || g.all || len(before.Cases) == 0 {
		jobs, err = g.repeated(names, g.again)
	} else {
		jobs, err = g.planBaseline(before, anySeed)
	}
	for _, j := range jobs {
		if j.Exec == "" {
			return nil, fmt.Errorf("%s has no remediation to test: give --exec, or exec in %s.\n"+
				"To gate relapse's own pipeline, give its command: %s", j.Name(), g.configPath, harness.DefaultExec)
		}
	}
	return jobs, err
}

func (g *gateRunner) planBaseline(before gate.Baseline, anySeed bool) (jobs []batch.Job, err error) {
	for _, known := range before.Cases {
		if known.Backend != string(g.Backend) || !anySeed && !slices.Contains(g.again.seeds, known.Seed) {
			continue
		}
		more, err := g.repeated([]string{known.Scenario + "/" + known.Variant}, repetition{config.Seeds{known.Seed}, g.again.repeat})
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

func (g *gateRunner) compare(expected gate.Baseline, budgets gate.Budgets) error {
	if err := g.confirmSlow(g.cmd.Context(), expected, budgets); err != nil {
		return exit.Error{Code: exit.Inconclusive, Err: err}
	}
	changes := gate.Compare(expected, g.batch.Report(), budgets)
	fmt.Fprintln(g.batch.Stdout)
	changes.Print(g.batch.Stdout)
	marked := changes.Mark(g.batch.Report())
	summary := changes.Markdown() + marked.Markdown()
	appendStepSummary(g.cmd, summary)
	err := marked.Write(g.batch.Out)
	if err == nil {
		err = jsonfile.Replace(filepath.Join(g.batch.Out, "summary.md"), []byte(summary))
	}
	if err != nil {
		return exit.Error{Code: cmp.Or(changes.ExitCode(), exit.Inconclusive), Err: err}
	}
	return exit.With(changes.ExitCode())
}

// confirmSlow runs a case that was over its budget again with the machine to itself, so that noise alone fails nothing.
func (g *gateRunner) confirmSlow(ctx context.Context, before gate.Baseline, budgets gate.Budgets) error {
	for range g.batch.Retries {
		for _, change := range gate.Compare(before, g.batch.Report(), budgets) {
			if change.Status != gate.OverBudget {
				continue
			}
			fmt.Fprintf(g.batch.Stdout, "%s was over its budget; running it again, alone\n", change.Key)
			if err := g.batch.Settle(ctx, slices.IndexFunc(g.batch.Jobs(), func(j batch.Job) bool { return keyOf(j) == change.Key })); err != nil {
				return err
			}
		}
	}
	return nil
}

// write records the cases that this run has judged, removes those that are no longer selected, and keeps the others.
func (g *gateRunner) write(expected gate.Baseline) error {
	all := g.batch.Report()
	appendStepSummary(g.cmd, all.Markdown())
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
	fmt.Fprintln(g.batch.Stdout, headline)
	// The failures are now the baseline's own, so a CI system must not count them against this build.
	marked := gate.Compare(now, all, gate.Budgets{}).Mark(all)
	marked.Gate.Headline = headline
	if err := marked.Write(g.batch.Out); err != nil {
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
