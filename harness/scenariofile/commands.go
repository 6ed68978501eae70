package scenariofile

import (
	"slices"

	"github.com/relapse-harness/relapse/internal/protocol/hostcommand"
)

// remoteCommandWarnings are about what the runbook and the other fixes run on the hosts.
func (c compiler) remoteCommandWarnings() []string {
	var scripts []Script
	for _, s := range c.file.Runbook {
		scripts = append(scripts, s.Script)
	}
	for _, fix := range slices.Concat(c.file.Wrong, c.file.Right) {
		scripts = append(scripts, fix.Script)
	}
	if needs := c.file.Needs; needs != nil {
		c.Needs.RealNodes = needs.RealNodes
	}
	for _, s := range scripts {
		source := s.Run
		if s.RunFile != "" {
			source = c.Include(s.Place, s.RunFile)
		}
		c.WarnOfLacking(s.Place, hostcommand.LackingOverSSH(source))
	}
	return c.Warnings
}
