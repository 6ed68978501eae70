package starter

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// scaffolding are the Python files that belong to a package or its tests.
var scaffolding = regexp.MustCompile(`^(__init__|setup|conftest|test_.*|.*_test)\.py$`)

// withoutLibraries leaves out the files that are there for other files to load.
func withoutLibraries(found []Runbook) []Runbook {
	return slices.DeleteFunc(slices.Clone(found), func(r Runbook) bool {
		runsAlone := strings.HasPrefix(r.content, "#!") || strings.Contains(r.content, "__main__")
		return r.onlyDefines() || scaffolding.MatchString(path.Base(r.Path)) || !runsAlone && slices.ContainsFunc(found, r.isLoadedBy)
	})
}

// onlyDefines reports whether a file is a shell script that defines functions and runs no command.
func (r Runbook) onlyDefines() bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(r.content), r.Path)
	if err != nil {
		return false
	}
	defines := false
	for _, statement := range file.Stmts {
		switch command := statement.Cmd.(type) {
		case *syntax.FuncDecl:
			defines = true
		case *syntax.DeclClause:
		case *syntax.CallExpr:
			if len(command.Args) > 0 && !slices.Contains([]string{"set", "shopt", "source", "."}, command.Args[0].Lit()) {
				return false
			}
		default:
			return false
		}
	}
	return defines
}

// isLoadedBy reports whether another file sources, imports or requires this one.
func (r Runbook) isLoadedBy(other Runbook) bool {
	name := strings.TrimSuffix(path.Base(r.Path), path.Ext(r.Path))
	loading := regexp.MustCompile(`(?m)^\s*(source|\.|import|from|require|require_relative)\s.*\b` + regexp.QuoteMeta(name) + `\b`)
	return other.Path != r.Path && loading.MatchString(other.content)
}
