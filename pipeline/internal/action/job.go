package action

import (
	"context"
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

func verb(run bool) string {
	if run {
		return "start"
	}
	return "stop"
}

// Monit starts or stops a job. monit acts in the background, and refuses a second action until it has finished the first.
type Monit struct {
	Host string `json:"host"`
	Job  string `json:"job"`
	Run  bool   `json:"run"`
}

func (a Monit) command() string { return access.Monit + verb(a.Run) + " " + text.Word(a.Job) }

func (a Monit) settled(ctx context.Context, s *access.Systems) (access.Jobs, error) {
	jobs, err := s.Jobs(ctx, a.Host)
	if err != nil {
		return "", err
	}
	if jobs.Busy(a.Job) || jobs.State(a.Job) == "" {
		return "", fmt.Errorf("monit on %s has %s as %q", a.Host, a.Job, jobs.State(a.Job))
	}
	return jobs, nil
}

func (a Monit) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var jobs access.Jobs
	err := access.Wait(waiting, func(ctx context.Context) (err error) {
		jobs, err = a.settled(ctx, s)
		return err
	})
	return onlyIf(jobs.Running(a.Job) != a.Run, onHost(ctx, s, a.Host, a.command())), err
}

func (a Monit) Met(ctx context.Context, s *access.Systems) error {
	jobs, err := a.settled(ctx, s)
	if err == nil && a.Run && !jobs.Running(a.Job) {
		return fmt.Errorf("monit on %s has %s as %q", a.Host, a.Job, jobs.State(a.Job))
	}
	return err
}

func (a Monit) Commands(s *access.Systems) []string {
	return []string{s.Remote(a.Host, a.command()), s.Remote(a.Host, access.Monit+"summary") + "  # until nothing is pending"}
}
