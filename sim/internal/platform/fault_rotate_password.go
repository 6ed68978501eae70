package platform

import (
	"context"
)

type accountArgument struct {
	Account string `json:"account" jsonschema_description:"A Single Sign-On account, with or without @vsphere.local."`
}

var _ = addFault(fault[accountArgument]{
	name:  "rotate-password",
	doc:   "Gives a vCenter account a password that nobody is told. Its open sessions go on.",
	needs: "vcenter",
	inject: func(_ context.Context, p *platform, a accountArgument) (string, error) {
		return a.Account, p.vcenter.RotatePassword(a.Account)
	},
})
