package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// replay is the one command that does the job again.
func (r *runner) replay(j batch.Job) string {
	verb, own := commandOf(j)
	// The job has the mode that was chosen for it, and the same flag leads to the same choice.
	j.Isolate = r.Isolate
	file := r.file.Options
	file.Exec = cmp.Or(r.file.ExecFor(keyOf(j)), file.Exec)
	if _, err := os.Stat(catalogue.ConfigFile); !text.SameFile(r.configPath, catalogue.ConfigFile) {
		// The flags say all that the other file did, and the one in this folder had no part in the run.
		file = harness.Options{}
		if err == nil {
			own += " --config " + config.Off
		}
	}
	return "relapse " + verb + " " + argumentOf(j) + config.Replay(verb, j.Options, file) + own
}

// commandOf is the command that a job came from, with the flags that only that command has.
func commandOf(j batch.Job) (verb, flags string) {
	switch {
	case j.Secret:
		return "drill", ""
	case j.Hooks.Again != nil:
		return "up", ""
	case j.Trial == nil || j.Exec == harness.DefaultExec:
		return "run", ""
	case j.Trial.Damage != nil:
		return "verify", " --harm --only " + text.Word(j.Trial.Name)
	case j.Trial.Mutant:
		return "verify", " --mutate --only " + text.Word(j.Trial.Name)
	}
	return "verify", " --only " + text.Word(j.Trial.Name)
}

// argumentOf names a job's variant on a command line.
func argumentOf(j batch.Job) string {
	file := j.Scenario.File
	if file == "" {
		return j.Name()
	}
	if !catalogue.IsPath(file) || strings.HasPrefix(file, "-") {
		file = "./" + file
	}
	if len(j.Scenario.Variants) > 1 {
		file += "/" + j.Variant
	}
	return text.Word(file)
}
