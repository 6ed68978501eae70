package step

import (
	"context"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/harness"
)

const sequenceKey = "steps"

func init() {
	declare(definition[[]Step]{
		key: sequenceKey, group: general,
		doc:     "Does several steps in order. Its output is that of the steps that look for words, or of all if none does.",
		example: "steps: [{rolledOut: shop/web}, {pod: {}}]",
		compile: sequence,
	})
}

func sequence(c *Compiler, _ Step, steps []Step) Action {
	actions := c.steps(steps)
	onlyWords := slices.ContainsFunc(steps, Step.looksForWords)
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		var outputs []string
		for i, act := range actions {
			output, err := act(ctx, p)
			if err != nil {
				return output, err
			}
			if output != "" && (!onlyWords || steps[i].looksForWords()) {
				outputs = append(outputs, output)
			}
		}
		return strings.Join(outputs, "\n"), nil
	}
}
