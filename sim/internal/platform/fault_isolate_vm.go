package platform

import (
	"context"
)

var _ = addFault(fault[vmArgument]{
	name:  "isolate-vm",
	doc:   "Makes a VM inaccessible, as the loss of its datastore would.",
	needs: "vcenter",
	inject: func(_ context.Context, p *platform, a vmArgument) (string, error) {
		name, err := p.vcenter.FirstVM(a.VM)
		if err != nil {
			return "", err
		}
		return name, p.vcenter.Isolate(name)
	},
})
