package platform

import (
	"context"
)

type replaceConfigArguments struct {
	memberArgument
	BadKeypair bool `json:"badKeypair,omitempty" jsonschema_description:"The new key does not match the new certificate."`
}

var _ = addFault(fault[replaceConfigArguments]{
	name: "replace-etcd-config",
	doc: "Replaces the folder that has the certificate of a running etcd member, as a BOSH agent does. " +
		"The member can no longer read its certificate.",
	inject: func(_ context.Context, p *platform, a replaceConfigArguments) (string, error) {
		member, err := p.member(a.memberArgument)
		if err != nil {
			return "", err
		}
		return "", member.ReplaceConfig(a.BadKeypair)
	},
})
