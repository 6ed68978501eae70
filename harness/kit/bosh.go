package kit

import (
	"context"
	"strings"

	"github.com/relapse-harness/relapse/harness"
)

// JobsRun is the check for a platform that has BOSH.
func JobsRun() harness.Check {
	return harness.Check{Name: "every BOSH job is running", Run: func(ctx context.Context, p *harness.Platform) error {
		table, err := p.RunOn(ctx, "director", "bosh vms")
		if err != nil {
			return err
		}
		for line := range strings.Lines(table) {
			row := strings.Fields(line)
			if len(row) > 1 && strings.Contains(row[0], "/") && row[1] != "running" {
				return Damage(row[0] + " is " + row[1])
			}
		}
		return nil
	}}
}

// NothingLeftStopped is for an incident that needs a person, and in which every BOSH job was running.
func NothingLeftStopped() harness.Invariant {
	return NotLeft(JobsRun().Run, "no job is left stopped").
		Because("Whoever takes over now has a second fault, and was told of only the first.")
}
