package step

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
)

func init() {
	declare(definition[Objects]{
		key: "cutOff", group: kubernetes,
		doc:     "Drops traffic from the API server to these pods. They stay Ready, and a pod that replaces one is reachable.",
		example: "cutOff: {kind: Pod, namespace: policy}",
		compile: func(c *Compiler, _ Step, pods Objects) Action {
			c.Require(pods.Place, pods.Kind == "Pod", "only a Pod can be cut off")
			return c.each(pods, cutOff)
		},
	})
}

func cutOff(ctx context.Context, p *harness.Platform, pod *unstructured.Unstructured) error {
	ip, _, _ := unstructured.NestedString(pod.Object, "status", "podIP")
	if ip == "" {
		return fmt.Errorf("pod %s has no address", pod.GetName())
	}
	return kit.Inject("cut-off", harness.Arguments{"address": ip})(ctx, p)
}
