package platform

import (
	"context"
	"time"
)

var _ = addFault(fault[memberArgument]{
	name: "expire-etcd-certificate",
	doc:  "Replaces an etcd member's serving certificate with one that expired a minute ago.",
	inject: func(_ context.Context, p *platform, a memberArgument) (string, error) {
		member, err := p.member(a)
		if err != nil {
			return "", err
		}
		return "", member.Reissue(time.Now().Add(-time.Minute))
	},
})
