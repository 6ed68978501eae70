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
	doc: "Replaces the configuration folder under a running etcd member, as a BOSH agent does. " +
		"The member can no longer read its certificate.",
	inject: func(_ context.Context, p *platform, a replaceConfigArguments) (string, error) {
		return "", p.etcd.Members[a.Member].ReplaceConfig(a.BadKeypair)
	},
})
