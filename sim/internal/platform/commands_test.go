package platform

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"mvdan.cc/sh/v3/interp"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// builtins are the names to ask the shell about, since its library has no list.
const builtins = `. : [ alias bg break builtin cd command continue declare dirs echo eval exec exit export false fg getopts hash jobs kill let
	local mapfile popd printf pushd pwd read readarray readonly return set shift shopt source test trap true type ulimit umask unalias
	unset wait`

func TestTheListOfCommandsMatchesTheHosts(t *testing.T) {
	const file = "../../../internal/protocol/hostcommand/commands.txt"
	g := NewWithT(t)
	common, status := (&hosts.Fleet{}).Add("host", format.RoleDirector, "10.0.1.5").Run(t.Context(), "commands")
	g.Expect(status).To(BeZero(), common)
	names := strings.Fields(common)
	for name := range strings.FieldsSeq(builtins) {
		if interp.IsBuiltin(name) && (shell.Shell{Files: shell.NewMemory()}).Has(name) {
			names = append(names, name)
		}
	}
	for _, pattern := range []string{"*.go", "../systems/*/*.go"} {
		sources, err := filepath.Glob(pattern)
		g.Expect(err).NotTo(HaveOccurred())
		for _, source := range sources {
			if !strings.HasSuffix(source, "_test.go") {
				names = append(names, installedBy(t, source)...)
			}
		}
	}
	g.Expect(names).To(ContainElements("sudo", "grep", "monit", "etcdctl", "cd"))
	slices.Sort(names)
	want := strings.Join(slices.Compact(names), "\n") + "\n"
	if *update {
		g.Expect(os.WriteFile(file, []byte(want), 0o644)).To(Succeed())
	}
	g.Expect(os.ReadFile(file)).To(BeEquivalentTo(want), "run this test with -update")
}

// installedBy reads the names in a file's calls of Host.Command, since a system makes those only as it boots.
func installedBy(t *testing.T, source string) (names []string) {
	file, err := parser.ParseFile(token.NewFileSet(), source, nil, 0)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for node := range ast.Preorder(file) {
		call, isCall := node.(*ast.CallExpr)
		if !isCall || len(call.Args) != 2 {
			continue
		}
		if method, isMethod := call.Fun.(*ast.SelectorExpr); !isMethod || method.Sel.Name != "Command" {
			continue
		}
		name := call.Args[0]
		if inFolder, isJoined := name.(*ast.BinaryExpr); isJoined {
			name = inFolder.Y
		}
		if literal, isLiteral := name.(*ast.BasicLit); isLiteral {
			names = append(names, path.Base(strings.Trim(literal.Value, `"`)))
		}
	}
	return names
}
