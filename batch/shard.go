package batch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// Shard is I/N, as the value of a flag. The zero value is the whole selection.
type Shard struct{ index, count int }

// Type names the value in a command's help.
func (*Shard) Type() string { return "I/N" }

func (s *Shard) String() string {
	if s.count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.index, s.count)
}

// Set checks it as it is read.
func (s *Shard) Set(value string) error {
	index, count, _ := strings.Cut(value, "/")
	s.index, _ = strconv.Atoi(index)
	s.count, _ = strconv.Atoi(count)
	if s.index < 1 || s.index > s.count {
		return errors.New("give I/N, with I from 1 to N")
	}
	return nil
}

// take numbers the jobs and deals them out. A case's repeats stay together, so that each shard can judge its own.
func (s Shard) take(jobs []Job, replay func(Job) string) (own []Job, shard *report.Shard) {
	for i := range jobs {
		jobs[i].number = i + 1
	}
	if s.count == 0 {
		return jobs, nil
	}
	plan, turn, last := sha256.New(), -1, ""
	// A script's content cannot be known, but in CI its commit can, so that a shard left from an earlier one is refused.
	fmt.Fprintln(plan, os.Getenv("GITHUB_SHA"), os.Getenv("CI_COMMIT_SHA"))
	for _, j := range jobs {
		command := replay(j)
		if command != last {
			turn++
		}
		last = command
		fmt.Fprintln(plan, command, j.Files.Grant)
		if turn%s.count == s.index-1 {
			own = append(own, j)
		}
	}
	return own, &report.Shard{Index: s.index, Count: s.count, Plan: fmt.Sprintf("%.8x", plan.Sum(nil))}
}
