// Package starter writes the files with which a folder of runbooks begins to use relapse.
package starter

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
	Guess
	content string
}

var (
	skipped      = []string{"node_modules", "vendor", "third_party", "venv", "relapse-out", "roles", "test", "tests"}
	interpreters = map[string]string{".sh": "sh", ".bash": "bash", ".py": "python3", ".rb": "ruby", ".pl": "perl"}
	play         = regexp.MustCompile(`(?m)^[- ] hosts:`)
	bashShebang  = regexp.MustCompile(`^#!.*\bbash\b`)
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
	return withoutLibraries(found), err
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
	runbook := Runbook{Path: path, Exec: text.Word("./" + path), content: string(content)}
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
