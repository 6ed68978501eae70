package embedded

import "github.com/relapse-harness/relapse/sim/internal/cluster/node"

// Disks has the content of the volumes, once the cluster has started. The nodes share it.
func (c *Cluster) Disks() *node.Disks { return c.nodes[0].Disks }
