package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/judge/machine"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

var backends = []string{string(harness.Embedded), string(harness.Kind)}

// batch runs jobs and reports on them.
type batch struct {
	backend, nodeImage, out string
	keep, kept              bool
	seed                    int64
	parallel                int
	shard                   shardFlag
	timeout                 time.Duration
	stream                  bool
	site                    siteFlags
	isolation               isolation
	// configuration is relapse.yaml. The default is the one in the current folder.
	configuration *gate.Config
	// hidden are the paths that would tell an isolated remediation what is being run.
	hidden []string
	// rates prints each variant's pass rate before the tally.
	rates bool
	// retries is how often an inconclusive job is run again.
	retries int
	// epilogue, if set, is given all the runs, and speaks in place of their tally.
	epilogue func([]report.Run)
	page

	stdout io.Writer
	style  terminal.Style
	jobs   []job
	part   *report.Shard
	mu     sync.Mutex
	// runs has every attempt of each job.
	runs [][]report.Run
	// outLock is held until this process ends, since the gate writes the report again after the runs.
	outLock *os.File
}

// addRunFlags are those that one run needs.
func (b *batch) addRunFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&b.backend, "backend", backends[0], "where the cluster runs: embedded or kind")
	flags.StringVar(&b.nodeImage, "node-image", "", "kind's node image, which decides the Kubernetes version (default kind's stock image)")
	flags.StringVar(&b.out, "out", "relapse-out", "the folder for reports and component logs")
	flags.Int64Var(&b.seed, "seed", 0, "varies the incident's names and what it breaks; 0 has the names from its public report")
	_ = cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.MarkFlagDirname("out")
	b.site.addFlags(cmd)
}

func (b *batch) addFlags(cmd *cobra.Command) {
	b.addRunFlags(cmd)
	b.isolation.addFlags(cmd)
	flags := cmd.Flags()
	flags.IntVar(&b.parallel, "parallel", 0, "how many runs at once (default as many as the machine's cores and memory allow)")
	flags.Var(&b.shard, "shard", "run only the I-th of N parts of the selection; relapse merge joins their reports")
	flags.DurationVar(&b.timeout, "timeout", harness.DefaultTimeout, "how long the remediation may take")
	flags.BoolVar(&b.stream, "stream", false, "print the remediation's output as it runs")
}

// check finds every mistake before anything boots, and before an earlier report is touched.
func (b *batch) check(cmd *cobra.Command, jobs []job) error {
	onKind := b.backend == string(harness.Kind)
	switch {
	case !slices.Contains(backends, b.backend):
		return text.Unknown("backend", b.backend, backends)
	case b.timeout <= 0:
		return errors.New("--timeout must be more than 0")
	case b.parallel < 1 && cmd.Flags().Changed("parallel"):
		return errors.New("--parallel must be at least 1")
	case b.nodeImage != "" && !onKind:
		return errors.New("--node-image needs --backend kind")
	}
	if err := refuseEmpty(cmd); err != nil {
		return err
	}
	if err := b.loadSite(cmd, jobs); err != nil {
		return err
	}
	b.isolation.adopt(cmd, *b.configuration)
	if err := b.isolation.check(cmd, jobs); err != nil {
		return err
	}
	if err := b.checkAlertScopes(jobs); err != nil {
		return err
	}
	if onKind {
		if err := b.checkKind(cmd); err != nil {
			return err
		}
	}
	if err := machine.CheckOpenFiles(); err != nil {
		return err
	}
	if err := machine.CheckWritable(os.TempDir()); err != nil {
		return err
	}
	if err := checkOut(b.out); err != nil {
		return err
	}
	return machine.CheckRoom(b.out)
}

// checkAlertScopes knows the scenario files on the command line too. Every job has the same alerts.
func (b *batch) checkAlertScopes(jobs []job) error {
	if len(jobs) == 0 {
		return nil
	}
	var selected catalogue.Catalogue
	for _, j := range jobs {
		if !slices.ContainsFunc(selected, func(s harness.Scenario) bool { return s.Name == j.scenario.Name }) {
			selected = append(selected, j.scenario)
		}
	}
	known := b.configuration.Catalogue.Shadowed(selected)
	return jobs[0].alerting.checkScopes(func(name string) error {
		_, _, err := known.Find(name)
		return err
	})
}

func (b *batch) checkKind(cmd *cobra.Command) error {
	if err := readyEngine(cmd, cmp.Or(b.nodeImage, engine.DefaultNodeImage)); err != nil {
		return err
	}
	_, err := self.PodBinary()
	return err
}

// loadSite also notes the user's files that tell of scenarios, all of which are known by now.
func (b *batch) loadSite(cmd *cobra.Command, jobs []job) error {
	if b.configuration == nil {
		local, err := loadConfig(catalogue.ConfigFile, false)
		if err != nil {
			return err
		}
		b.configuration = &local
	}
	if err := b.site.load(cmd, *b.configuration, jobs); err != nil {
		return err
	}
	b.hidden = append(b.hidden, b.out, b.site.path, catalogue.ConfigFile, b.configuration.Baseline, b.configuration.Out)
	for _, s := range b.configuration.Catalogue {
		b.hidden = append(b.hidden, s.File)
	}
	for _, j := range jobs {
		b.hidden = append(b.hidden, j.scenario.File)
	}
	slices.Sort(b.hidden)
	b.hidden = slices.Compact(b.hidden)
	return nil
}

// run does the jobs, and exits by their verdicts.
func (b *batch) run(cmd *cobra.Command, jobs []job) error {
	if err := b.start(cmd, jobs); err != nil {
		return err
	}
	all := b.report()
	appendStepSummary(cmd, all.Markdown())
	if b.kept {
		return exit.Error{Code: all.ExitCode(), Final: true}
	}
	return exit.With(all.ExitCode())
}

// start does the jobs and writes the report.
func (b *batch) start(cmd *cobra.Command, jobs []job) error {
	if err := b.check(cmd, jobs); err != nil {
		return err
	}
	if err := b.claimOut(cmd); err != nil {
		return err
	}
	b.jobs, b.part = b.shard.take(jobs)
	b.runs = make([][]report.Run, len(b.jobs))
	// If this process is killed before its first verdict, an earlier report must not be taken for its own.
	if err := b.report().Write(b.out); err != nil {
		return fmt.Errorf("replace the earlier report: %w", err)
	}
	b.stdout, b.style = cmd.OutOrStdout(), terminal.Detect(os.Stdout)
	if b.parallel == 0 {
		b.parallel = fittingParallel(harness.Backend(b.backend))
	}
	// A receiver of alerts has one port.
	if len(jobs) > 0 && jobs[0].alerting.webhook != "" {
		b.parallel = 1
	}
	b.parallel = max(min(b.parallel, len(b.jobs)), 1)
	if err := b.openPage(); err != nil {
		return err
	}
	defer b.closePage(cmd)
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(b.parallel)
	for i := range b.jobs {
		group.Go(func() error { return b.settle(ctx, i) })
	}
	runErr := group.Wait()
	// The runs that were done are written even after an error.
	all := b.report()
	writeErr := all.Write(b.out)
	if err := cmp.Or(runErr, writeErr); err != nil {
		return exit.Error{Code: cmp.Or(all.ExitCode(), exit.Inconclusive), Err: err}
	}
	if b.rates {
		printRates(b.stdout, all.Final())
	}
	switch {
	case b.epilogue != nil && cmd.Context().Err() == nil:
		b.epilogue(all.Runs)
	case b.epilogue == nil && len(b.jobs) != 1:
		fmt.Fprintf(b.stdout, "\n%s\n", all.Tally())
	}
	fmt.Fprintln(b.stdout, "report:", text.Line(filepath.Join(b.out, "report.html")))
	return nil
}

func (b *batch) report() report.Report {
	return report.Report{Shard: b.part, Planned: len(b.jobs), Runs: slices.Concat(b.runs...)}
}
