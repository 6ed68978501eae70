package platform

import (
	"context"
)

type sessionLimitArguments struct {
	Sessions int `json:"sessions" jsonschema:"minimum=1,maximum=2000" jsonschema_description:"The new limit."`
}

var _ = addFault(fault[sessionLimitArguments]{
	name:  "limit-sessions",
	doc:   "Changes how many sessions vCenter allows, from 2,000. Those that are open go on.",
	needs: "vcenter",
	inject: func(_ context.Context, p *platform, a sessionLimitArguments) (string, error) {
		p.vcenter.LimitSessions(a.Sessions)
		return "", nil
	},
})
