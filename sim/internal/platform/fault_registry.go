package platform

import (
	"context"
	"errors"

	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
)

type registryArguments struct {
	Images   []string `json:"images" jsonschema_description:"The images that exist. A * stands for any text, and no tag for every tag."`
	Username string   `json:"username,omitempty" jsonschema_description:"The only account that may pull. By default a pull needs no login."`
	Password string   `json:"password,omitempty" jsonschema_description:"That account's password."`
	Private  []string `json:"private,omitempty" jsonschema_description:"The images that need the login. By default all of them do."`
}

var _ = addFault(fault[registryArguments]{
	name:     "registry",
	doc:      "Declares which images can be pulled from now on, besides relapse's own, and with which login. Any other pull fails.",
	backends: []string{embeddedBackend},
	inject: func(_ context.Context, p *platform, a registryArguments) (string, error) {
		login := node.Login{Images: a.Private, Username: a.Username, Password: a.Password}
		if a.Username == "" && (a.Password != "" || a.Private != nil) {
			return "", errors.New("password and private need a username")
		}
		if a.Username != "" && a.Private == nil {
			login.Images = a.Images
		}
		p.simulated.SetRegistry(a.Images, login)
		return "", nil
	},
})
