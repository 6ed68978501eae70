package step

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
)

// Pod runs a new pod, and deletes it again.
type Pod struct {
	// Namespace is where it runs. Without one, it runs in default.
	Namespace string `json:"namespace,omitempty"`
	// Fetch are URLs that it must get. With none, it only has to run. A name in a URL needs install: dns.
	Fetch []string `json:"fetch,omitempty"`
}

func init() {
	declare(definition[Pod]{
		key: "pod", group: kubernetes,
		doc:     "Runs a new pod, and deletes it again.",
		example: "pod: {fetch: ['http://web.shop.svc.cluster.local']}",
		compile: runPod,
	})
}

func runPod(c *Compiler, s Step, pod Pod) Action {
	namespace := cmp.Or(pod.Namespace, corev1.NamespaceDefault)
	if len(pod.Fetch) == 0 {
		return withoutOutput(kit.PodRuns(namespace))
	}
	for _, url := range pod.Fetch {
		c.Require(s.Place, strings.HasPrefix(url, "http://"), "fetch takes URLs that begin with http://")
	}
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		return kit.RunPod(ctx, p, kit.Pod(namespace, "fetch:v1", pod.Fetch...), corev1.PodSucceeded)
	})
}
