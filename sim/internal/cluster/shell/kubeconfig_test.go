package shell

import (
	"io"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAKubeconfigIsTheMachinesOwnFile(t *testing.T) {
	g, c := NewWithT(t), &Call{Shell: Shell{Files: NewMemory(), Env: []string{"HOME=/root"}}, Stderr: io.Discard}
	write := func(name, user string) {
		g.Expect(WriteFile(c.Shell.Files, name, []byte(`{apiVersion: v1, kind: Config, current-context: a,
 contexts: [{name: a, context: {cluster: a, user: a}}], clusters: [{name: a, cluster: {server: "https://api:6443"}}],
 users: [{name: a, user: `+user+`}]}`))).To(Succeed())
	}
	token := func(flag string) (string, error) {
		config, err := c.kubeconfig(t.Context(), flag)
		if err != nil {
			return "", err
		}
		g.Expect(config.Clusters["a"]).To(And(HaveField("Server", HavePrefix("https://127.0.0.1:")), HaveField("TLSServerName", "api")))
		return config.AuthInfos["a"].Token, nil
	}
	g.Expect(token("")).Error().To(MatchError(errNoKubeconfig))
	write("/root/.kube/config", "{token: home}")
	g.Expect(token("")).To(Equal("home"))
	c.Shell.Env = append(c.Shell.Env, "KUBECONFIG=/etc/variable")
	g.Expect(token("")).Error().To(MatchError(errNoKubeconfig))
	write("/etc/variable", "{token: variable}")
	g.Expect(token("")).To(Equal("variable"))

	write("/etc/flag", "{tokenFile: passwd}")
	g.Expect(token("/etc/flag")).Error().To(MatchError(ContainSubstring("/etc/passwd: no such file")))
	g.Expect(WriteFile(c.Shell.Files, "/etc/passwd", []byte("flag\n"))).To(Succeed())
	g.Expect(token("/etc/flag")).To(Equal("flag"))
	write("/etc/plugin", "{exec: {command: login}}")
	g.Expect(token("/etc/plugin")).Error().To(Equal(Exit(statusUsage)))
}
