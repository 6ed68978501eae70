package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheHelpGroupsEveryCommandByTask(t *testing.T) {
	var help strings.Builder
	root := rootCommand()
	root.SetOut(&help)
	root.SetArgs([]string{"--help"})
	g := NewWithT(t)
	g.Expect(root.Execute()).To(Succeed())
	g.Expect(help.String()).To(MatchRegexp(`(?s)Try it:\n  list .*Train people:\n  demo .*Look after relapse itself:.*parity`))
	g.Expect(help.String()).NotTo(ContainSubstring("Additional Commands"))
}
