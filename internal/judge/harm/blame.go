package harm

import (
	"slices"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// blames reports whether a harm to an object has been found already.
func (o Outcome) blames(r ref) bool {
	return slices.ContainsFunc(o.Harms, func(h report.Harm) bool { return h.Object == r.String() })
}
