package scenariofile

import (
	_ "embed"
	"strings"
)

//go:embed new.yaml
var example string

// New is a commented file that runs and passes as it is.
func New(name Name) string {
	return strings.Replace(example, "name: NAME", `name: "`+string(name)+`"`, 1)
}
