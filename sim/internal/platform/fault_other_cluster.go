package platform

import (
	"context"
)

type otherClusterArguments struct {
	ClusterID string `json:"clusterID" jsonschema_description:"The cluster-id in that cluster's configuration."`
}

var _ = addFault(fault[otherClusterArguments]{
	name:  "other-cluster",
	doc:   "Runs another cluster's CSI syncer against vCenter, with one volume. Injected again, it changes that cluster's id.",
	needs: "vcenter",
	inject: func(ctx context.Context, p *platform, a otherClusterArguments) (string, error) {
		// The cluster outlives the call that starts it.
		return "", p.vcenter.RunOtherCluster(context.WithoutCancel(ctx), p.vcenterSession, a.ClusterID)
	},
})
