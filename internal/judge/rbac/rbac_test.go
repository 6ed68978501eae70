package rbac

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	version = "apiVersion: rbac.authorization.k8s.io/v1\n"
	role    = version + "kind: Role\nmetadata: {name: fixer, namespace: vault, uid: '1'}\nrules: [{apiGroups: [apps], resources: [deployments], verbs: [get]}]\n"
	binding = version + "kind: ClusterRoleBinding\nmetadata: {name: b}\nroleRef: {kind: ClusterRole, name: view}\nsubjects: [{kind: ServiceAccount, name: bot}]\n"
)

func TestGrant(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Grant(role)).To(And(
		HavePrefix("apiVersion: v1\nkind: Namespace\nmetadata: {name: \"vault\"}"), ContainSubstring("kind: Role\n  name: oncall:fixer"),
		ContainSubstring("kind: User\n  name: oncall"), Not(ContainSubstring("uid"))))
	// The role is not bound, since production does not bind it either.
	g.Expect(Grant(role + "---\n" + binding)).To(And(ContainSubstring("name: view"), Not(ContainSubstring("bot")), Not(ContainSubstring("kind: RoleBinding"))))
	g.Expect(Grant("apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(role, "\n", "\n  "))).To(ContainSubstring("oncall:fixer"))
	for manifests, want := range map[string]string{
		"": "holds no Role",
		role + "x: &a " + strings.Repeat("x", 30_000) + "\ny: &b [" + strings.Repeat("*a,", 90) + "]\nz: [" + strings.Repeat("*b,", 90) + "]\n": "aliases",
		strings.Replace(role, "verbs", "verb", 1):          `unknown field "verb"`,
		strings.Replace(role, ", verbs: [get]", "", 1):     "each rule needs verbs",
		strings.Replace(binding, "view", "ours", 1):        "neither in the file nor built in",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n": "Pod p: only roles",
	} {
		g.Expect(Grant(manifests)).Error().To(MatchError(ContainSubstring(want)))
	}
}
