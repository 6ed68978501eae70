package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
	verb, flags := "run", j.flags()
	if j.secret {
		verb, flags = "drill", ""
	} else if j.trial != nil && j.exec != harness.DefaultExec {
		if verb, flags = "verify", " --only "+text.Word(j.trial.Name); j.trial.Mutant {
			flags = " --mutate" + flags
		}
	}
	if b.timeout != harness.DefaultTimeout {
		flags += " --timeout " + b.timeout.String()
	}
	if j.backend == harness.Kind {
		if flags += " --backend kind"; b.nodeImage != "" {
			flags += " --node-image " + text.Word(b.nodeImage)
		}
	}
	what := j.scenario.Name + "/" + j.variant.Name
	if file := j.scenario.File; file != "" {
		if !catalogue.IsPath(file) || strings.HasPrefix(file, "-") {
			file = "./" + file
		}
		what = text.Word(file)
	}
	return fmt.Sprintf("relapse %s %s --seed %d%s", verb, what, j.seed, flags)
}

const maxRepeat = 10000

// repeated is each choice, on each seed, that many times.
func (b *batch) repeated(choices []choice, r remedy, seeds []int64, repeat int) (jobs []job, err error) {
	if repeat < 1 || repeat > maxRepeat {
		return nil, fmt.Errorf("--repeat must be from 1 to %d", maxRepeat)
	}
	for _, c := range choices {
		for _, seed := range seeds {
			jobs = append(jobs, slices.Repeat([]job{{choice: c, remedy: r, seed: seed, backend: harness.Backend(b.backend)}}, repeat)...)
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
	if s.count, _ = strconv.Atoi(count); s.index < 1 || s.index > s.count {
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
		if j.number = i + 1; i == 0 || j.trial != nil || j.key() != jobs[i-1].key() {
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
