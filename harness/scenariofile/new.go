package scenariofile

import (
	_ "embed"
	"strings"

	"github.com/relapse-harness/relapse/harness/scenariofile/step"
)

//go:embed new.yaml
var example string

// New is a commented file that runs and passes as it is.
func New(name step.Name) string {
	return strings.Replace(example, "name: NAME", `name: "`+string(name)+`"`, 1)
}
