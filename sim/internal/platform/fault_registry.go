package platform

import "context"

type registryArguments struct {
	Images []string `json:"images" jsonschema_description:"The images that exist. A * stands for any text, and no tag for every tag."`
}

var _ = addFault(fault[registryArguments]{
	name:     "registry",
	doc:      "Declares which images can be pulled from now on, besides relapse's own. A pull of any other image fails.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a registryArguments) (string, error) {
		p.simulated.SetRegistry(a.Images)
		return "", nil
	},
})
