package embedded

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
)

// startCaptured starts a node of a site's capture. It has a kubelet like any other, and no host that anybody could log in to.
func (c *Cluster) startCaptured(ctx context.Context, config node.Config, index int) (*node.Node, error) {
	captured := c.Local.Nodes[index-len(c.NodeNames())].DeepCopy()
	// The node has its taint from the first moment, so that none of the scenario's pods comes to it.
	if _, err := config.Client.CoreV1().Nodes().Create(ctx, captured, metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("register the capture's node %s: %w", captured.Name, err)
	}
	config.Captured = captured
	return node.Start(ctx, config, captured.Name, index, c.Log("kubelets-of-the-capture"))
}
