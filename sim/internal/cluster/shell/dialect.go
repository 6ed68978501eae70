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
	// missingDeclaration is a flag of declare, local or export. An associative array works only in part.
	missingDeclaration = regexp.MustCompile(`^-\w*[AFilu]`)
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
		if node.Index != nil {
			return "an assignment to an element of an array"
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

// dropErrexit turns set -e off in a command substitution, as bash does and sh does not.
func (c *Call) dropErrexit(substitution *syntax.CmdSubst) {
	// $(<FILE) has no command, and has to stay alone.
	if path.Base(c.Name) == "bash" && len(substitution.Stmts) > 0 && substitution.Stmts[0].Cmd != nil {
		off, _ := syntax.NewParser().Parse(strings.NewReader("set +e"), "") // It is always valid.
		substitution.Stmts = append(off.Stmts, substitution.Stmts...)
	}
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
