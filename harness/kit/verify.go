package kit

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
)

// Verify does for a scenario in Go what relapse verify does. No treatment must fail, the runbook must pass on
// every variant, and each other fix must end as it declares.
//
// It runs them one after another with these options, of which it sets Variant and Exec, and puts each run's logs in a
// folder of its own under Logs. The error names each trial that did not end as expected.
func Verify(ctx context.Context, s harness.Scenario, options harness.Options) error {
	files, err := options.Load(ctx)
	if err != nil {
		return err
	}
	s = s.Under(files.Distribution())
	trials, err := script.Trials(s, s.Variants, harness.Site{Seed: options.Seed})
	if err != nil {
		return err
	}
	var unexpected []error
	for i, trial := range trials {
		o := options
		o.Patient = true
		o.Variant, o.Exec, o.Logs = trial.Variant.Name, trial.Command, filepath.Join(options.Logs, strconv.Itoa(i+1))
		result, err := harness.Run(ctx, s, o)
		if err != nil {
			return fmt.Errorf("run %s of %s: %w", trial.Name, s.Name, err)
		}
		if result.WithTrial(&trial.Trial).Outcome() != harness.Pass {
			unexpected = append(unexpected,
				fmt.Errorf("%s, %s: expected %s, but got %s: %s",
					result.Name(), trial.Name, trial.Expected, result.Reason, result.Explanation))
		}
	}
	return errors.Join(unexpected...)
}
