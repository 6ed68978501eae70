package sitefile

import (
	"fmt"

	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/site"
)

// DistributionOf reads only that of a site file, since a command needs it to choose its runs. With no path, there is none.
func DistributionOf(path string) (site.Distribution, error) {
	if path == "" {
		return "", nil
	}
	var file File
	if err := strictyaml.Load(path, &file); err != nil {
		return "", fmt.Errorf("site: %w", err)
	}
	return file.Distribution, nil
}
