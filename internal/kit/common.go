package kit

import "github.com/relapse-harness/relapse/harness"

// Common returns a scenario's own invariants. The harness itself enforces the harm of every incident.
func Common(own ...harness.Invariant) []harness.Invariant { return own }
