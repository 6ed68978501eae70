package platform

import "context"

type nodeArguments struct {
	Node string `json:"node" jsonschema_description:"The worker's name, such as worker-0."`
}

var _ = addFault(fault[nodeArguments]{
	name:     "stop-node",
	doc:      "Cuts a worker's power. Its containers end, and it answers nothing.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a nodeArguments) (string, error) {
		return a.Node, p.simulated.StopNode(a.Node)
	},
})

var _ = addFault(fault[nodeArguments]{
	name:     "cut-off-node",
	doc:      "Drops all traffic to and from a worker. Its containers keep running.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a nodeArguments) (string, error) {
		return a.Node, p.simulated.IsolateNode(a.Node, true)
	},
})

var _ = addFault(fault[nodeArguments]{
	name:     "restore-node",
	doc:      "Gives a worker its power and its network back.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a nodeArguments) (string, error) {
		if err := p.simulated.StartNode(a.Node); err != nil {
			return "", err
		}
		return a.Node, p.simulated.IsolateNode(a.Node, false)
	},
})
