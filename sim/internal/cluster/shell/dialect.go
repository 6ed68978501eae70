package shell

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file has the places where the interpreter differs from bash. Each is put right, or is reported while the script goes on.

var (
	missingVariables = strings.Fields(`BASH_COMMAND BASH_SOURCE BASH_VERSINFO BASH_VERSION BASHPID EPOCHREALTIME EPOCHSECONDS FUNCNAME
		OSTYPE PIPESTATUS SECONDS`)
	// missingDeclaration is a flag of declare, local or export.
	missingDeclaration = regexp.MustCompile(`^-\w*[Filu]`)
	// missingUse matches the command line of a builtin.
	missingUse = regexp.MustCompile(
		`^(shopt -s.* (failglob|inherit_errexit|lastpipe|nocasematch)|set -\w*C|set .*noclobber|wait -\w|printf -v)`)
	missingDirective = regexp.MustCompile(`%[-+ #\d]*[^-+ #\d%bcdiosux]`)
	echoFlags        = regexp.MustCompile(`^-[neE]{2,}$`)
	comparisons      = strings.Fields("-eq -ne -lt -le -gt -ge")
)

// doubt reports something that the script goes on without.
func (c *Call) doubt(what string) { c.Remark(c.Shell.notModelled(what)) }

// checkSyntax reports what the interpreter gets wrong in a script.
func (c *Call) checkSyntax(file *syntax.File) {
	var found []string
	for node := range syntax.Preorder(file) {
		if what := missingSyntax(node); what != "" && !slices.Contains(found, what) {
			found = append(found, what)
			c.doubt(what)
		}
	}
}

func missingSyntax(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.Lit:
		if slices.Contains(missingVariables, node.Value) {
			return "the variable " + node.Value
		}
	case *syntax.DeclClause:
		for _, arg := range node.Args {
			if arg.Name != nil || arg.Value == nil {
				continue
			}
			use := node.Variant.Value + " " + arg.Value.Lit()
			if missingDeclaration.MatchString(arg.Value.Lit()) || use == "export -f" {
				return use
			}
		}
	case *syntax.Assign:
		_, isWord := node.Index.(*syntax.Word)
		hasKey := func(element *syntax.ArrayElem) bool { return element.Index != nil }
		switch {
		case node.Index != nil && !isWord:
			return "an unquoted subscript with an operator in it"
		case node.Append && (isWord || node.Array != nil && slices.ContainsFunc(node.Array.Elems, hasKey)):
			return "+= with a subscript"
		}
	case *syntax.UnaryTest:
		if name, ok := node.X.(*syntax.Word); ok && node.Op == syntax.TsVarSet && !syntax.ValidName(name.Lit()) {
			return "-v for anything but a plain name"
		}
	case *syntax.ParamExp:
		if node.Repl != nil && node.Repl.Orig != nil && len(node.Repl.Orig.Parts) > 0 {
			if start, ok := node.Repl.Orig.Parts[0].(*syntax.Lit); ok && strings.IndexAny(start.Value, "#%") == 0 {
				return "a replacement at the start or the end of a variable"
			}
		}
	case *syntax.BinaryTest:
		if pattern, ok := node.Y.(*syntax.Word); ok && node.Op == syntax.TsReMatch && slices.ContainsFunc(pattern.Parts, isQuoted) {
			return "quoting in the pattern of =~"
		}
	case *syntax.Subshell:
		if slices.ContainsFunc(node.Stmts, isTrap) {
			return "a trap in a subshell"
		}
	}
	return ""
}

func isQuoted(part syntax.WordPart) bool {
	switch part.(type) {
	case *syntax.SglQuoted, *syntax.DblQuoted:
		return true
	}
	return false
}

func isTrap(statement *syntax.Stmt) bool {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && call.Args[0].Lit() == "trap"
}

// correct rewrites a part of a script, so that it means to the interpreter what it means to bash.
func (c *Call) correct(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.CmdSubst:
		// bash turns set -e off there, and sh does not. $(<FILE) has no command, and has to stay alone.
		if path.Base(c.Name) == "bash" && len(node.Stmts) > 0 && node.Stmts[0].Cmd != nil {
			node.Stmts = append(statements("set +e"), node.Stmts...)
		}
	case *syntax.CallExpr:
		// To the interpreter, an array that has only had its elements assigned is unset.
		for _, assign := range slices.Clone(node.Assigns) {
			if assign.Index != nil && len(node.Args) == 0 {
				node.Assigns = slices.Insert(node.Assigns, 0, &syntax.Assign{Name: assign.Name, Append: true, Array: &syntax.ArrayExpr{}})
			}
		}
	case *syntax.ForClause:
		if loop, ok := node.Loop.(*syntax.WordIter); ok && len(loop.Items) == 1 {
			if quoted, ok := loop.Items[0].Parts[0].(*syntax.DblQuoted); ok && len(quoted.Parts) == 1 {
				if all := wholeArray(quoted.Parts[0]); all != nil {
					node.Do = append(statements("if [[ -z $"+loop.Name.Value+" ]] && "+isEmptyMap(all)+"; then break; fi"), node.Do...)
				}
			}
		}
	case *syntax.Word:
		countElements(node.Parts)
	case *syntax.DblQuoted:
		countElements(node.Parts)
	}
}

// countElements replaces each ${#NAME[@]}, which the interpreter takes to be 1 for an associative array.
func countElements(parts []syntax.WordPart) {
	for i, part := range parts {
		if all := wholeArray(part); all != nil && all.Length {
			count := "if " + isEmptyMap(all) + `; then echo 0; else set -- "${` + all.Param.Value + `[@]}"; echo $#; fi`
			parts[i] = &syntax.CmdSubst{Stmts: statements(count)}
		}
	}
}

// wholeArray is nil unless the part has the subscript @ or *.
func wholeArray(part syntax.WordPart) *syntax.ParamExp {
	if expansion, ok := part.(*syntax.ParamExp); ok {
		if index, ok := expansion.Index.(*syntax.Word); ok && (index.Lit() == "@" || index.Lit() == "*") {
			return expansion
		}
	}
	return nil
}

// isEmptyMap is the test for an empty associative array, which the interpreter expands to one empty word.
func isEmptyMap(array *syntax.ParamExp) string {
	return fmt.Sprintf(`(set +u; [[ ${%s@a} == *A* ]] && [[ -z ${!%[1]s[*]} ]])`, array.Param.Value)
}

// statements parses a script of the shell's own.
func statements(source string) []*syntax.Stmt {
	file, _ := syntax.NewParser().Parse(strings.NewReader(source), "") // It is always valid.
	return file.Stmts
}

// adapted are the builtins that adapt knows.
var adapted = strings.Fields("[ echo printf set shopt test wait")

// adapt returns the command line with which a builtin does what it does in bash.
func (c *Call) adapt(args []string) []string {
	switch args[0] {
	case "echo":
		if len(args) > 1 && echoFlags.MatchString(args[1]) {
			echo := []string{"echo"}
			for _, letter := range args[1][1:] {
				echo = append(echo, "-"+string(letter))
			}
			return append(echo, args[2:]...)
		}
	case "test", "[":
		args = withoutEmptyName(args)
		if len(args) >= 4 && slices.Contains(comparisons, args[2]) {
			for _, operand := range []string{args[1], args[3]} {
				if _, err := strconv.Atoi(strings.TrimSpace(operand)); err != nil {
					fmt.Fprintf(c.Stderr, "bash: %s: %s: integer expression expected\n", args[0], operand)
					return []string{"eval", "(exit 2)"}
				}
			}
		}
	case "printf":
		if len(args) > 2 && args[1] == "--" {
			args = slices.Concat(args[:1], args[2:])
		}
		if len(args) > 1 {
			if directive := missingDirective.FindString(strings.ReplaceAll(args[1], "%%", "")); directive != "" {
				c.doubt("printf's " + directive)
			}
		}
	}
	if use := missingUse.FindString(strings.Join(args, " ")); use != "" {
		c.doubt(use)
	}
	return args
}

// withoutEmptyName turns test's -v "" into -n "", which is false too. The interpreter would panic.
func withoutEmptyName(args []string) []string {
	args = slices.Clone(args)
	for i := 1; i < len(args)-1; i++ {
		if args[i] == "-v" && args[i+1] == "" {
			args[i] = "-n"
		}
	}
	return args
}
