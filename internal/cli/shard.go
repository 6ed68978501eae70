package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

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
