package starter

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"text/template"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

//go:embed templates
var sources embed.FS

// GitHub's own expressions are in braces, so the templates use brackets.
var templates = template.Must(template.New("").Delims("[[", "]]").Funcs(functions).ParseFS(sources, "templates/*"))

var functions = template.FuncMap{"quote": quote, "line": text.Line}

// quote makes any text one YAML string, on one line.
func quote(s string) (string, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(s)
	return string(bytes.TrimSpace(out.Bytes())), err
}

// Options say what to write.
type Options struct {
	Folder string
	// CI is github or gitlab.
	CI string
}

// Result is what was found and written.
type Result struct {
	Runbooks []Runbook
	// Written and Kept are paths. A file that is there already is kept as it is.
	Written, Kept []string
}

// values are what the templates are filled with.
type values struct {
	Options
	Matched, Doubtful, Unmatched []Runbook
	// Names are the published names of each matched scenario.
	Names []string
	// Directory is the folder's path in its repository.
	Directory string
	// HasGitLabPipeline is true if the repository has jobs of its own for ours to join.
	HasGitLabPipeline bool
}

// Write writes relapse.yaml, a site file and a CI workflow. It overwrites nothing.
func Write(o Options) (result Result, err error) {
	workflows := map[string]string{"github": ".github/workflows/relapse.yml", "gitlab": "relapse.gitlab-ci.yml"}
	if workflows[o.CI] == "" {
		return result, text.Unknown("CI system", o.CI, []string{"github", "gitlab"})
	}
	config := filepath.Join(o.Folder, catalogue.ConfigFile)
	if _, err := os.Lstat(config); err == nil {
		return result, fmt.Errorf("%s is there already, and nothing was written", config)
	}
	if _, err := os.ReadDir(o.Folder); err != nil {
		return result, err
	}
	result.Runbooks, err = findRunbooks(o.Folder)
	if err != nil {
		return result, fmt.Errorf("look for runbooks in %s: %w", o.Folder, err)
	}
	known := catalogue.BuiltIn()
	match(result.Runbooks, known)
	v := newValues(o, result.Runbooks, known)
	root, directory := repository(o.Folder)
	v.Directory = directory
	_, err = os.Stat(filepath.Join(root, ".gitlab-ci.yml"))
	v.HasGitLabPipeline = err == nil
	// relapse.yaml comes last, so that the command can be run again after a failure.
	for _, file := range []struct{ template, path string }{
		{"site.yaml", filepath.Join(o.Folder, catalogue.SiteFile)},
		{o.CI + ".yml", filepath.Join(root, workflows[o.CI])},
		{"relapse.yaml", config},
	} {
		switch err := create(file.path, file.template, v); {
		case errors.Is(err, fs.ErrExist):
			result.Kept = append(result.Kept, file.path)
		case err != nil:
			return result, fmt.Errorf("write %s: %w", file.path, err)
		default:
			result.Written = append(result.Written, file.path)
		}
	}
	return result, nil
}

func newValues(o Options, runbooks []Runbook, known catalogue.Catalogue) values {
	v := values{Options: o}
	var matched []harness.Scenario
	for _, runbook := range runbooks {
		scenario, _, err := known.Find(runbook.Scenario)
		if err != nil {
			v.Unmatched = append(v.Unmatched, runbook)
			continue
		}
		if runbook.Certainty == Doubtful {
			v.Doubtful = append(v.Doubtful, runbook)
			continue
		}
		v.Matched = append(v.Matched, runbook)
		matched = append(matched, scenario)
	}
	v.Names = harness.Names(matched...)
	return v
}

// repository finds the top of the Git repository that holds a folder, where a workflow has to be, and the way back from there.
// A folder that is in none is its own top.
func repository(folder string) (root, directory string) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return folder, "."
	}
	root, directory = folder, "."
	for {
		if _, err := os.Lstat(filepath.Join(absolute, ".git")); err == nil {
			return root, directory
		}
		if absolute == filepath.Dir(absolute) {
			return folder, "."
		}
		root, directory = filepath.Join(root, ".."), filepath.Join(filepath.Base(absolute), directory)
		absolute = filepath.Dir(absolute)
	}
}

func create(path, name string, v values) error {
	var content bytes.Buffer
	if err := templates.ExecuteTemplate(&content, name, v); err != nil {
		return err
	}
	return text.CreateFile(path, content.String())
}
