package platform

import (
	"context"
	"fmt"
	"time"
)

type slowDiskArguments struct {
	memberArgument
	Fsync string `json:"fsync" jsonschema_description:"How long each sync takes, such as 500ms. It is under 1s, and 0s is a healthy disk."`
}

var _ = addFault(fault[slowDiskArguments]{
	name: "slow-etcd-disk",
	doc:  "Makes an etcd member wait whenever it syncs its log or its database. A restart does not cure that.",
	inject: func(_ context.Context, p *platform, a slowDiskArguments) (string, error) {
		// From one second on, etcd would also warn of the sync itself, which is not modelled.
		syncTime, err := time.ParseDuration(a.Fsync)
		if err != nil || syncTime < 0 || syncTime >= time.Second {
			return "", fmt.Errorf("%q is not a time under 1s, such as 500ms", a.Fsync)
		}
		member, err := p.member(a.memberArgument)
		if err != nil {
			return "", err
		}
		member.SlowDisk(syncTime)
		return p.MemberHost(a.Member), nil
	},
})
