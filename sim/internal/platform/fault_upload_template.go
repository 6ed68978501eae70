package platform

import (
	"context"
)

type templateArguments struct {
	Library string `json:"library" jsonschema_description:"The library's name. It is created if need be."`
	Name    string `json:"name" jsonschema_description:"The template's name, which no other VM may have."`
}

var _ = addFault(fault[templateArguments]{
	name:  "upload-template",
	doc:   "Puts a VM template into a content library, for setup. A folder under /DC0/vm stands for the library.",
	needs: "vcenter",
	inject: func(ctx context.Context, p *platform, a templateArguments) (string, error) {
		return "", p.vcenter.UploadTemplate(ctx, p.vcenterSession, a.Library, a.Name)
	},
})
