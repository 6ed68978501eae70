// Package hostcommand finds, without starting a platform, the commands in a script that no simulated host has.
//
// commands.txt is generated from the hosts, by the test of sim/internal/platform with -update.
package hostcommand

import (
	_ "embed"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

//go:embed commands.txt
var known string

// wrapper is a command that runs another.
type wrapper struct {
	// valued are the letters of its flags that take a value.
	valued string
	// operands come before the command.
	operands int
}

var (
	wrappers = map[string]wrapper{
		"sudo": {valued: "ugpCD"}, "env": {valued: "uC"}, "nohup": {}, "exec": {}, "xargs": {valued: "IELPadns"},
		"timeout": {valued: "ks", operands: 1}, "sshpass": {valued: "pf"},
	}
	ssh = wrapper{valued: "BbcDEeFIiJLlmOopQRSWw", operands: 1}
	// programFolders are where a path says no more than a name does. Elsewhere a host may have a script.
	programFolders = []string{".", "/bin", "/sbin", "/usr/bin", "/usr/sbin"}
)

// unknown takes the place of what is only known as the script runs.
const unknown = "$unknown"

// Lacking lists the commands of a script for a host that no host has.
func Lacking(script string) []string { return lacking(script, true) }

// LackingOverSSH is Lacking for what a script on this machine gives to ssh and to bosh ssh.
func LackingOverSSH(script string) []string { return lacking(script, false) }

func lacking(script string, onHost bool) (names []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	var own []string
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			own = append(own, node.Name.Value)
		case *syntax.CallExpr:
			var argv []string
			for _, word := range node.Args {
				argv = append(argv, plain(word.Parts, false))
			}
			names = append(names, lackingIn(argv, onHost)...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(own, name) })
}

// plain is a word without its quotes.
func plain(parts []syntax.WordPart, quoted bool) (word string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.DblQuoted:
			word += plain(part.Parts, true)
		case *syntax.SglQuoted:
			word += part.Value
		case *syntax.Lit:
			alone := syntax.WordPart(part)
			if quoted {
				alone = &syntax.DblQuoted{Parts: []syntax.WordPart{part}}
			}
			text, _ := expand.Literal(nil, &syntax.Word{Parts: []syntax.WordPart{alone}}) // There is nothing in it to expand.
			word += text
		default:
			word += unknown
		}
	}
	return word
}

func lackingIn(argv []string, onHost bool) []string {
	if len(argv) == 0 || strings.Contains(argv[0], unknown) || strings.HasPrefix(argv[0], "./") {
		return nil
	}
	name, args := path.Base(argv[0]), argv[1:]
	if onHost && slices.Contains(programFolders, path.Dir(argv[0])) && !strings.Contains("\n"+known, "\n"+name+"\n") {
		return []string{name}
	}
	if w, wraps := wrappers[name]; wraps {
		return lackingIn(w.command(args), onHost)
	}
	switch {
	case name == "ssh":
		return lacking(strings.Join(ssh.command(args), " "), true)
	case name == "bosh" && slices.Contains(args, "ssh"):
		return lacking(valueOf(args, "-c", "--command"), true)
	case name == "sh" || name == "bash":
		return lacking(valueOf(args, "-c", "-ec"), onHost)
	}
	return nil
}

// command is what follows the wrapper's own arguments.
func (w wrapper) command(args []string) []string {
	for len(args) > 0 {
		arg := args[0]
		switch {
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-"):
			if at := strings.IndexAny(arg, w.valued); at == len(arg)-1 && len(args) > 1 {
				args = args[1:]
			}
		case strings.Contains(arg, "=") && !strings.Contains(arg, " "):
		case w.operands == 0:
			return args
		case arg == unknown && len(args) > 1 && strings.ContainsAny(args[1], "@$") && !strings.Contains(args[1], " "):
			// A variable before the host holds options.
		default:
			w.operands--
		}
		args = args[1:]
	}
	return nil
}

func valueOf(args []string, flags ...string) string {
	i := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(flags, arg) })
	if i < 0 || i+1 == len(args) {
		return ""
	}
	return args[i+1]
}
