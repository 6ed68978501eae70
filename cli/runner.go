package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/cli/gate"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// runner is the part that every command which runs a scenario shares.
type runner struct {
	// Run is the flags, and after load also the keys of relapse.yaml.
	config.Run
	selection
	batch batch.Batch
	cmd   *cobra.Command
	// configPath leads to file, which is relapse.yaml.
	configPath string
	file       config.File
}

func newRunner() *runner { return &runner{Run: config.Defaults()} }

// attach gives the command the flags that describe its runs.
func (r *runner) attach(cmd *cobra.Command) {
	r.cmd = cmd
	r.AddFlags(cmd)
	addConfigFlag(cmd, &r.configPath)
	cmd.ValidArgsFunction = completeScenario
}

func addConfigFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "config", catalogue.ConfigFile, "the `file` of settings, or off for none")
}

func (r *runner) addShardFlag() {
	r.cmd.Flags().Var(&r.batch.Shard, "shard", "run only the I-th of N parts of the selection; relapse merge joins their reports")
}

func (r *runner) addPageFlags() {
	r.cmd.Flags().BoolVar(&r.batch.Page.Show, "ui", false, "serve a live page on loopback")
	r.cmd.Flags().Uint16Var(&r.batch.Page.Port, "ui-port", 0, "the page's port (default any that is free)")
}

// load completes the flags from relapse.yaml.
func (r *runner) load() (err error) {
	r.file, err = config.Load(r.configPath, r.cmd.Flags().Changed("config"))
	if err != nil {
		return err
	}
	r.known = r.file.Catalogue
	switch {
	case r.Timeout <= 0:
		return errors.New("--timeout must be more than 0")
	case r.batch.Page.Port != 0 && !r.batch.Page.Show:
		return errors.New("--ui-port needs --ui")
	case r.cmd.Flags().Changed("tag") && len(r.tags) == 0:
		return errors.New("--tag is empty: give it a value, or leave the flag out")
	}
	if err := r.Adopt(r.cmd, r.file.Run); err != nil {
		return err
	}
	r.distribution, _ = sitefile.DistributionOf(r.Site) // prepare reports the file's mistakes, before anything runs.
	return nil
}

// loaded is the RunE of a command that begins with load.
func (r *runner) loaded(execute func(args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		if err := r.load(); err != nil {
			return err
		}
		return execute(args)
	}
}

// job is one run of a choice, as the flags and relapse.yaml describe it.
func (r *runner) job(c choice) batch.Job {
	j := batch.Job{Scenario: c.scenario, Options: r.Options}
	j.Variant = c.variant.Name
	if exec := r.cmd.Flags().Lookup("exec"); exec != nil && !exec.Changed {
		j.Exec = cmp.Or(r.file.ExecFor(keyOf(j)), j.Exec)
	}
	return j
}

// trial is the run of a script whose verdict is known.
func (r *runner) trial(s harness.Scenario, t script.Trial) batch.Job {
	j := r.job(choice{scenario: s, variant: t.Variant})
	j.Exec, j.Trial, j.Patient = t.Command, &t.Trial, true
	return j
}

func (r *runner) runbookTrial(c choice, fixes harness.Fixes) batch.Job {
	return r.trial(c.scenario, script.RunbookTrial(fixes, c.variant, harness.Site{Seed: r.Seed}))
}

func keyOf(j batch.Job) gate.Key {
	return gate.Key{Scenario: j.Scenario.Name, Variant: j.Variant, Backend: string(j.Backend), Seed: j.Seed}
}

// run does the jobs, and exits by their verdicts.
func (r *runner) run(jobs []batch.Job) error {
	if err := r.start(jobs); err != nil {
		return err
	}
	all := r.batch.Report()
	appendStepSummary(r.cmd, all.Markdown())
	return r.batch.Exit(all.ExitCode())
}

// start does the jobs and writes the report.
func (r *runner) start(jobs []batch.Job) error {
	if err := r.prepare(jobs); err != nil {
		return err
	}
	return r.readyBatch().Run(r.cmd.Context(), jobs)
}

func (r *runner) readyBatch() *batch.Batch {
	r.batch.Settings, r.batch.Replay = r.Settings, r.replay
	r.batch.Stdout, r.batch.Stderr = r.cmd.OutOrStdout(), r.cmd.ErrOrStderr()
	return &r.batch
}

// prepare completes the jobs. It finds every mistake before anything boots, and before an earlier report is touched.
func (r *runner) prepare(jobs []batch.Job) (err error) {
	r.Files, err = r.Load(r.cmd.Context())
	if err != nil {
		return err
	}
	var selected catalogue.Catalogue
	for _, j := range jobs {
		if !selected.Has(j.Scenario.Name) {
			selected = append(selected, j.Scenario)
		}
	}
	if err := cmp.Or(r.checkNames(selected), r.checkAlertScopes(selected)); err != nil {
		return err
	}
	r.complete(jobs, selected)
	if err := r.isolate(jobs); err != nil {
		return err
	}
	if r.Backend != harness.Kind {
		return nil
	}
	return readyKind(r.cmd, cmp.Or(r.NodeImage, engine.DefaultNodeImage))
}

// checkNames refuses a name in the site file that no selected scenario has.
func (r *runner) checkNames(selected catalogue.Catalogue) error {
	// A site that relapse.yaml names serves all that the file selects, even when only a part of that is run.
	if text.SameFile(r.Site, r.file.Site) {
		selected = slices.Concat(selected, r.file.Selected())
	}
	if err := r.Files.CheckNames(selected...); err != nil && !r.AllowUnusedNames {
		return fmt.Errorf("site: %w; no selected scenario has it, and --allow-unused-names accepts that", err)
	}
	return nil
}

// checkAlertScopes refuses a SCENARIO=NAME that names no scenario, since it would expect nothing.
func (r *runner) checkAlertScopes(selected catalogue.Catalogue) error {
	for _, item := range r.ExpectAlert {
		scope, _ := harness.SplitExpected(item)
		if _, _, err := r.known.Shadowed(selected).Find(scope); err != nil && scope != "" {
			return fmt.Errorf("--expect-alert %s: %w", item, err)
		}
	}
	return nil
}

// complete gives each job what is known only once the whole selection is.
func (r *runner) complete(jobs []batch.Job, selected catalogue.Catalogue) {
	// These would tell an isolated remediation what is being run.
	hidden := append(r.Hide, r.Out, r.configPath, catalogue.ConfigFile, r.file.Baseline, r.file.Out, r.file.Site)
	for _, s := range slices.Concat(r.known, selected) {
		hidden = append(hidden, s.File)
	}
	lacksNames := map[string]bool{}
	for _, s := range selected {
		lacksNames[s.Name] = r.Files.CheckNames(s) != nil
	}
	for i, j := range jobs {
		jobs[i].Files, jobs[i].Hide, jobs[i].AllowUnusedNames = r.Files, hidden, j.AllowUnusedNames || lacksNames[j.Scenario.Name]
	}
}
