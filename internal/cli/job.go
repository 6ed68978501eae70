package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/trace"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// job is one run.
type job struct {
	choice
	remedy
	seed    int64
	backend harness.Backend
	trial   *report.Trial
	// number is its place in the whole selection, whichever shard it is in.
	number int

	hooks trace.Hooks
	// introduce, if set, speaks before the run, in place of the display of its phases.
	introduce func(context.Context)
	// annotate, if set, adds to the run what only its command knows: a demo's scenes, or a drill's debrief.
	annotate func(*report.Run)
	// graded, if set, is called once the verdict on work by hand is in the report. If it returns true, that work goes on.
	graded func(context.Context) bool
	// secret is a drill: nothing may name its scenario before its verdict.
	secret bool
}

func (j job) key() gate.Key {
	return gate.Key{Scenario: j.scenario.Name, Variant: j.variant.Name, Backend: string(j.backend), Seed: j.seed}
}

func (j job) logs(attempt int) string {
	name := fmt.Sprintf("%03d-%s-%s", j.number, j.scenario.Name, j.variant.Name)
	if j.secret {
		name = fmt.Sprintf("%03d-drill", j.number)
	} else if attempt > 1 {
		name += "-" + strconv.Itoa(attempt)
	}
	return filepath.Join("logs", name)
}

// replay is the one command that does the job again.
func (b *batch) replay(j job) string {
	verb, flags := j.command()
	flags += b.site.flags(j.scenario.Name)
	if b.timeout != harness.DefaultTimeout {
		flags += " --timeout " + b.timeout.String()
	}
	if j.backend == harness.Kind {
		flags += " --backend kind"
	}
	if j.backend == harness.Kind && b.nodeImage != "" {
		flags += " --node-image " + text.Word(b.nodeImage)
	}
	return fmt.Sprintf("relapse %s %s --seed %d%s", verb, j.argument(), j.seed, flags)
}

// command is the one that the job came from, with the flags that only that command has.
func (j job) command() (verb, flags string) {
	switch {
	case j.secret:
		return "drill", ""
	case j.graded != nil:
		return "up", j.flags()
	case j.trial == nil || j.exec == harness.DefaultExec:
		return "run", j.flags()
	case j.trial.Damage != nil:
		return "verify", " --harm"
	case j.trial.Mutant:
		return "verify", " --mutate --only " + text.Word(j.trial.Name)
	}
	return "verify", " --only " + text.Word(j.trial.Name)
}

// argument names the choice on a command line.
func (c choice) argument() string {
	file := c.scenario.File
	if file == "" {
		return c.scenario.Name + "/" + c.variant.Name
	}
	if !catalogue.IsPath(file) || strings.HasPrefix(file, "-") {
		file = "./" + file
	}
	if len(c.scenario.Variants) > 1 {
		file += "/" + c.variant.Name
	}
	return text.Word(file)
}

// repetition is the flags that run each choice more than once.
type repetition struct {
	seeds  gate.Seeds
	repeat int
}

func (r *repetition) addFlags(cmd *cobra.Command, repeatUsage string) {
	cmd.Flags().Var(&r.seeds, "seeds", "run on each of these seeds, as in 1-10 or 1,4,7")
	cmd.Flags().IntVar(&r.repeat, "repeat", 1, repeatUsage)
	cmd.MarkFlagsMutuallyExclusive("seed", "seeds")
}

func (r repetition) seedsOr(seed int64) []int64 {
	if len(r.seeds) == 0 {
		return []int64{seed}
	}
	return r.seeds
}

const (
	maxRepeat = 10000
	maxJobs   = 1_000_000
)

// repeated is each choice, on each seed, that many times.
func (b *batch) repeated(choices []choice, r remedy, seeds []int64, repeat int) (jobs []job, err error) {
	if repeat < 1 || repeat > maxRepeat {
		return nil, fmt.Errorf("--repeat must be from 1 to %d", maxRepeat)
	}
	if n := len(choices) * len(seeds) * repeat; n > maxJobs {
		return nil, fmt.Errorf("the selection, seeds and repeats come to %d runs, and the limit is %d", n, maxJobs)
	}
	for _, c := range choices {
		for _, seed := range seeds {
			for range repeat {
				jobs = append(jobs, job{choice: c, remedy: r, seed: seed, backend: harness.Backend(b.backend)})
			}
		}
	}
	return jobs, nil
}

// shardFlag is I/N. The zero value is the whole selection.
type shardFlag struct{ index, count int }

func (*shardFlag) Type() string { return "I/N" }

func (s *shardFlag) String() string {
	if s.count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.index, s.count)
}

func (s *shardFlag) Set(value string) error {
	index, count, _ := strings.Cut(value, "/")
	s.index, _ = strconv.Atoi(index)
	s.count, _ = strconv.Atoi(count)
	if s.index < 1 || s.index > s.count {
		return errors.New("give I/N, with I from 1 to N")
	}
	return nil
}

// take numbers the jobs and deals them out. A case's repeats stay together, so that each shard can judge its own.
func (s shardFlag) take(jobs []job) (own []job, shard *report.Shard) {
	plan, turn := sha256.New(), -1
	// A script's content cannot be known, but in CI its commit can, so that a shard left from an earlier one is refused.
	fmt.Fprintln(plan, os.Getenv("GITHUB_SHA"), os.Getenv("CI_COMMIT_SHA"))
	for i, j := range jobs {
		j.number = i + 1
		if i == 0 || j.trial != nil || j.key() != jobs[i-1].key() {
			turn++
		}
		fmt.Fprintln(plan, j.key(), j.flags(), j.rbac)
		if s.count == 0 || turn%s.count == s.index-1 {
			own = append(own, j)
		}
	}
	if s.count == 0 {
		return own, nil
	}
	return own, &report.Shard{Index: s.index, Count: s.count, Plan: fmt.Sprintf("%.8x", plan.Sum(nil))}
}
