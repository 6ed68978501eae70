// Package fakes has small stand-ins for the systems around a cluster, for the tests of rules and actions.
package fakes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Answer is what a command prints, and its exit status.
type Answer struct {
	Output string
	Status int
}

// Director is a bosh command on PATH, through which the hosts are reached too.
type Director struct {
	// Hosts has each instance's answers, by command. Any other command ends with status 127.
	Hosts map[string]map[string]Answer
	// Printed has the output of bosh's other commands, by their arguments, such as "env --json".
	Printed map[string]string
}

// Table is what bosh prints with --json, given its rows in JSON.
func Table(rows ...string) string { return `{"Tables": [{"Rows": [` + strings.Join(rows, ",") + `]}]}` }

// Jobs is what monit summary prints, given pairs of a job and its state.
func Jobs(pairs ...string) Answer {
	var summary strings.Builder
	for pair := range slices.Chunk(pairs, 2) {
		fmt.Fprintf(&summary, "Process '%s'   %s\n", pair[0], pair[1])
	}
	return Answer{Output: summary.String()}
}

// Install adds the director to a platform. It returns a function that reads the arguments of every call so far.
func (d Director) Install(t *testing.T, s *access.Systems) (calls func() string) {
	t.Helper()
	dir := t.TempDir()
	log := filepath.Join(dir, "calls")
	script := "#!/bin/sh\nshift 3\necho \"$*\" >>" + text.Word(log) + "\ncase \"$*\" in\n"
	answer := func(pattern, output string) { script += pattern + ") printf %s " + text.Word(output) + " ;;\n" }
	result := func(a Answer) string {
		return Table(fmt.Sprintf(`{"stdout": %q, "exit_code": "%d"}`, a.Output, a.Status))
	}
	var instances []string
	for host, commands := range d.Hosts {
		group, index, _ := strings.Cut(host, "/")
		instances = append(instances, fmt.Sprintf(`{"instance": "%s/id", "index": %q}`, group, index))
		for command, a := range commands {
			answer(text.Word("ssh --results --command "+command+" "+host+" --json"), result(a))
		}
	}
	for arguments, output := range d.Printed {
		answer(text.Word(arguments), output)
	}
	answer("instances*", Table(instances...))
	answer("ssh*", result(Answer{Status: 127}))
	answer("*", Table())
	if err := os.WriteFile(filepath.Join(dir, "bosh"), []byte(script+"esac\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	s.BOSH = &format.BOSH{Deployment: "test"}
	return func() string {
		all, _ := os.ReadFile(log) // There is no file before the first call.
		return string(all)
	}
}
