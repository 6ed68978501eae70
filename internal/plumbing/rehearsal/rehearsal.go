// Package rehearsal lets doctor name the scenarios in which a cause can be rehearsed, without importing any scenario.
package rehearsal

import "github.com/relapse-harness/relapse/pipeline/format"

// Scenarios lists the scenarios that have a cause. The main package sets it before any command runs.
// doctor calls it only to print a finding, and no rule sees it.
var Scenarios = func(format.Cause) []string { return nil }
