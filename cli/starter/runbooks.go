// Package starter writes the files with which a folder of runbooks begins to use relapse.
package starter

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const (
	maxDepth = 3
	maxBytes = 256 << 10
)

// Runbook is a script or a playbook in the folder.
type Runbook struct {
	// Path is relative to the folder.
	Path string
	// Exec is the command that runs it.
	Exec string
	// Scenario is the one that it seems to be for, if any.
	Scenario string
	content  string
}

var (
	skipped      = []string{"node_modules", "vendor", "third_party", "venv", "relapse-out", "roles", "test", "tests"}
	interpreters = map[string]string{".sh": "sh", ".bash": "bash", ".py": "python3", ".rb": "ruby", ".pl": "perl"}
	play         = regexp.MustCompile(`(?m)^[- ] hosts:`)
	bashShebang  = regexp.MustCompile(`^#!.*\bbash\b`)
	word         = regexp.MustCompile(`[a-z0-9]+`)
)

// findRunbooks looks a few folders deep, and past those that hold other people's code.
func findRunbooks(folder string) (found []Runbook, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == "." {
			return err
		}
		ignored := err != nil || strings.HasPrefix(entry.Name(), ".") || slices.Contains(skipped, entry.Name())
		if entry.IsDir() && (ignored || strings.Count(path, "/") >= maxDepth) {
			return fs.SkipDir
		}
		if runbook, ok := readRunbook(folder, path); ok && !ignored {
			found = append(found, runbook)
		}
		return nil
	})
	return found, err
}

func readRunbook(folder, path string) (Runbook, bool) {
	info, err := os.Stat(filepath.Join(folder, path))
	if err != nil || !info.Mode().IsRegular() {
		return Runbook{}, false
	}
	content, err := text.ReadFile(filepath.Join(folder, path), maxBytes)
	if err != nil {
		return Runbook{}, false
	}
	runbook := Runbook{Path: path, Exec: text.Word("./" + path), content: strings.ToLower(string(content))}
	extension := strings.ToLower(filepath.Ext(path))
	switch {
	case info.Mode()&0o100 != 0 && strings.HasPrefix(runbook.content, "#!"):
	case bashShebang.Match(content):
		runbook.Exec = "bash " + runbook.Exec
	case interpreters[extension] != "":
		runbook.Exec = interpreters[extension] + " " + runbook.Exec
	case (extension == ".yml" || extension == ".yaml") && play.Match(content):
		runbook.Exec = "ansible-playbook " + runbook.Exec
	default:
		return Runbook{}, false
	}
	return runbook, true
}

// match gives each scenario the runbook that fits it best, and each runbook at most one scenario.
func match(runbooks []Runbook, scenarios catalogue.Catalogue) {
	type pair struct {
		runbook, score int
		scenario       string
	}
	var pairs []pair
	for _, s := range scenarios {
		names := harness.Names(s)
		for i, runbook := range runbooks {
			if score := runbook.likeness(s, names); score > 0 {
				pairs = append(pairs, pair{i, score, s.Name})
			}
		}
	}
	// Among equals the catalogue's order decides, which has the best-known incidents first.
	slices.SortStableFunc(pairs, func(a, b pair) int { return b.score - a.score })
	taken := map[string]bool{}
	for _, p := range pairs {
		if runbooks[p.runbook].Scenario == "" && !taken[p.scenario] {
			runbooks[p.runbook].Scenario = p.scenario
			taken[p.scenario] = true
		}
	}
}

// likeness counts what a runbook's path and text have in common with a scenario's name, its objects' names and its errors.
func (r Runbook) likeness(s harness.Scenario, names []string) (score int) {
	path := strings.ReplaceAll(strings.ToLower(r.Path), "_", "-")
	if strings.Contains(path, s.Name) {
		score += 100
	}
	for _, own := range word.FindAllString(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), -1) {
		if slices.Contains(strings.Split(s.Name, "-"), own) || slices.Contains(names, own) {
			score += 2
		}
	}
	for _, message := range s.Errors {
		if strings.Contains(r.content, strings.ToLower(message)) {
			score += 3
		}
	}
	return score
}
