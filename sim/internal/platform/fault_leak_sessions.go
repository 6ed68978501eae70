package platform

import (
	"cmp"
	"context"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

type leakArguments struct {
	Account string `json:"account,omitempty" jsonschema_description:"Whose sessions they are. The default is the CSI driver's account."`
}

var _ = addFault(fault[leakArguments]{
	name:  "leak-sessions",
	doc:   "Logs in to vCenter until no session is left, and never logs out. New logins then get 503.",
	needs: "vcenter",
	inject: func(_ context.Context, p *platform, a leakArguments) (string, error) {
		account := cmp.Or(a.Account, fixture.StorageAccount)
		return account, p.vcenter.LeakSessions(account)
	},
})
