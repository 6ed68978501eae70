package cli

import (
	"fmt"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// replay is the one command that does the job again.
func (b *batch) replay(j job) string {
	verb, flags := j.command()
	if j.graded == nil {
		flags += b.isolation.flags()
	}
	flags += b.site.flags(j.scenario.Name)
	if b.timeout != harness.DefaultTimeout {
		flags += " --timeout " + b.timeout.String()
	}
	if j.backend == harness.Kind {
		flags += " --backend kind"
	}
	if j.backend == harness.Kind && b.nodeImage != "" {
		flags += " --node-image " + text.Word(b.nodeImage)
	}
	return fmt.Sprintf("relapse %s %s --seed %d%s", verb, j.argument(), j.seed, flags)
}

// command is the one that the job came from, with the flags that only that command has.
func (j job) command() (verb, flags string) {
	switch {
	case j.secret:
		return "drill", ""
	case j.graded != nil:
		return "up", j.flags()
	case j.trial == nil || j.exec == harness.DefaultExec:
		return "run", j.flags()
	case j.trial.Damage != nil:
		return "verify", " --harm"
	case j.trial.Mutant:
		return "verify", " --mutate --only " + text.Word(j.trial.Name)
	}
	return "verify", " --only " + text.Word(j.trial.Name)
}

// argument names the choice on a command line.
func (c choice) argument() string {
	file := c.scenario.File
	if file == "" {
		return c.scenario.Name + "/" + c.variant.Name
	}
	if !catalogue.IsPath(file) || strings.HasPrefix(file, "-") {
		file = "./" + file
	}
	if len(c.scenario.Variants) > 1 {
		file += "/" + c.variant.Name
	}
	return text.Word(file)
}
