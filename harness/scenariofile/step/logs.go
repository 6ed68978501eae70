package step

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/harness"
)

// Logs are what the first container of each pod of a workload has printed.
type Logs struct {
	// Of is a Deployment, StatefulSet, DaemonSet or Job, as NAMESPACE/NAME.
	Of Key `json:"of"`
	// Tail is how many lines are read from the end of each log. The default is 10.
	Tail int `json:"tail,omitempty"`
}

func init() {
	declare(definition[Logs]{
		key: "logs", group: kubernetes, output: true,
		doc:     "Reads the log of each pod of a workload, and fails if one cannot be read or there is no pod.",
		example: "{logs: {of: shop/web, tail: 1}, shows: [connection refused]}",
		compile: func(c *Compiler, s Step, logs Logs) Action {
			c.Require(s.Place, logs.Of != "" && logs.Tail >= 0, "logs needs of, as NAMESPACE/NAME, and a tail above 0")
			return eachPod(logs.Of, func(ctx context.Context, p *harness.Platform, pod *corev1.Pod) (string, error) {
				return p.Log(ctx, pod, int64(cmp.Or(logs.Tail, 10)))
			})
		},
	})
}
