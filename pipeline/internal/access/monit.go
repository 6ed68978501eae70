package access

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/relapse-harness/relapse/pipeline/format"
)

const monit = "sudo /var/vcap/bosh/bin/monit "

// JobState is monit's word for a job on a BOSH instance.
func JobState(ctx context.Context, host format.Host, job string) (string, error) {
	summary, err := Run(ctx, host, monit+"summary")
	if err != nil {
		return "", err
	}
	row := regexp.MustCompile(`Process '` + regexp.QuoteMeta(job) + `' +(.*\S)`).FindStringSubmatch(summary)
	if row == nil {
		return "", fmt.Errorf("%s has no job %s", host.Name, job)
	}
	return row[1], nil
}

// RestartJob stops and starts a job, and waits for each, because monit acts in the background.
func RestartJob(ctx context.Context, host format.Host, job string) error {
	change := func(ctx context.Context, verb, want string) error {
		if _, err := Run(ctx, host, monit+verb+" "+job); err != nil {
			return err
		}
		return Wait(ctx, func(ctx context.Context) error {
			state, err := JobState(ctx, host, job)
			if err == nil && state != want {
				return fmt.Errorf("%s on %s is %q", job, host.Name, state)
			}
			return err
		})
	}
	// An interrupt must not leave the job stopped.
	return errors.Join(change(ctx, "stop", "not monitored"), change(context.WithoutCancel(ctx), "start", "running"))
}
