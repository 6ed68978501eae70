package cli

import (
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/shell"

	"github.com/relapse-harness/relapse/harness"
)

// commandLine is the runner of a command that was given these flags, once it has read relapse.yaml.
func commandLine(t *testing.T, command string, flags ...string) *runner {
	t.Helper()
	g, r := NewWithT(t), newRunner()
	r.attach(&cobra.Command{Use: command})
	g.Expect(r.cmd.ParseFlags(flags)).To(Succeed())
	g.Expect(r.load()).To(Succeed())
	return r
}

func besideFile(t *testing.T, content string) {
	t.Chdir(t.TempDir())
	NewWithT(t).Expect(os.WriteFile("relapse.yaml", []byte(content), 0o600)).To(Succeed())
}

const everyKey = `
scenarios: [{name: etcd-tls, exec: ./etcd.sh}]
exec: ./operator
daemon: true
controlWatch: 3s
startEarly: true
rbac: role.yaml
env: [A=1, B=2]
isolate: files
isolateRead: [lib]
rules: [alerts.yaml]
expectAlert: [Down]
allowAlert: [Watchdog]
alertWebhook: http://127.0.0.1:9
metrics: true
site: site.yaml
allowUnusedNames: true
timeout: 2m
backend: kind
nodeImage: node:v1
out: reports
`

func optionsOf(t *testing.T, r *runner, name string) harness.Options {
	c, err := r.one(name)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return r.job(c).Options
}

func TestEveryCommandHonoursTheFile(t *testing.T) {
	g := NewWithT(t)
	besideFile(t, everyKey)
	for _, command := range []string{"run", "gate", "verify", "demo", "drill", "up", "coverage"} {
		r := commandLine(t, command)
		g.Expect([]string{string(r.Backend), r.NodeImage, r.Site, r.Out}).To(Equal([]string{"kind", "node:v1", "site.yaml", "reports"}), command)
		if command != "up" && command != "coverage" {
			g.Expect(r.Options).To(And(HaveField("Isolate", harness.IsolatedFiles), HaveField("Env", harness.Env{"A=1", "B=2"})), command)
		}
	}
	g.Expect(optionsOf(t, commandLine(t, "run"), "healthy")).To(Equal(optionsOf(t, commandLine(t, "gate"), "healthy")))
	g.Expect(optionsOf(t, commandLine(t, "run"), "etcd-tls").Exec).To(Equal("./etcd.sh"))
	g.Expect(commandLine(t, "coverage").Rules).To(Equal([]string{"alerts.yaml"}))
	g.Expect(commandLine(t, "up").RBAC).To(Equal("role.yaml"))
	// A scenario's own fixes are not the user's remediation, and have neither its role nor its alerts.
	g.Expect(commandLine(t, "verify").Options).To(And(
		HaveField("Timeout", 2*time.Minute), HaveField("Daemon", false), HaveField("RBAC", ""), HaveField("Rules", BeEmpty())))
}

func TestAFlagOverridesItsKey(t *testing.T) {
	besideFile(t, everyKey)
	r := commandLine(t, "run", "--exec", "./fix.sh", "--daemon=false", "--backend", "embedded", "--isolate=off", "--env", "A=3")
	NewWithT(t).Expect(optionsOf(t, r, "etcd-tls")).To(And(
		HaveField("Exec", "./fix.sh"), HaveField("Env", harness.Env{"B=2", "A=3"}), HaveField("Isolate", harness.Unconfined),
		HaveField("StartEarly", false), HaveField("ControlWatch", BeZero()), HaveField("NodeImage", ""), HaveField("IsolateRead", BeEmpty())))
}

func TestAReplayLineDescribesTheSameRun(t *testing.T) {
	g := NewWithT(t)
	besideFile(t, everyKey)
	g.Expect(os.WriteFile("other.yaml", []byte("timeout: 1m"), 0o600)).To(Succeed())
	for _, flags := range [][]string{
		nil,
		{"--seed", "7", "--env", "B=a b", "--isolate", "--exec", "echo 'it'; true"},
		{"--daemon=false", "--backend", "embedded"},
		{"--exec", harness.DefaultExec, "--timeout", "10m"},
		{"--site", ""},
		{"--config", "off"},
		{"--config", "other.yaml"},
	} {
		r := commandLine(t, "gate", flags...)
		c, err := r.one("etcd-tls")
		g.Expect(err).NotTo(HaveOccurred())
		line := r.replay(r.job(c))
		words, err := shell.Fields(line, nil)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(optionsOf(t, commandLine(t, words[1], words[3:]...), words[2])).To(Equal(r.job(c).Options), line)
		g.Expect(strings.HasSuffix(line, "--config off")).To(Equal(len(flags) > 0 && flags[0] != "--seed"), line)
	}
}

func TestAReplayLineHoldsNoSecret(t *testing.T) {
	r := commandLine(t, "run", "--env", "API_TOKEN=hunter2", "--alert-webhook", "http://me:hunter2@127.0.0.1:9")
	c, err := r.one("healthy")
	NewWithT(t).Expect(r.replay(r.job(c)), err).To(And(ContainSubstring(`--env API_TOKEN="$API_TOKEN"`), Not(ContainSubstring("hunter2"))))
}
