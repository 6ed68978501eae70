package harness

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestRunRefusesBadOptionsBeforeItBoots(t *testing.T) {
	rules := []string{"../deploy/alerts-incidents.yaml"}
	for want, o := range map[string]Options{
		"--control-watch needs --daemon":    {ControlWatch: time.Second},
		"--start-early needs --daemon":      {StartEarly: true},
		"--isolate-read needs --isolate":    {IsolateRead: []string{"."}},
		"--isolate-read: stat gone":         {Isolate: Isolated, IsolateRead: []string{"gone"}},
		"--expect-alert needs --rules":      {ExpectAlert: []string{"Down"}},
		`the nearest is "NodeNotReady"`:     {Rules: rules, ExpectAlert: []string{"etcd-tls=NodeNotRedy"}},
		"use --isolate=files":               {Rules: rules, Isolate: Isolated, AlertWebhook: "http://127.0.0.1:1"},
		"--node-image needs --backend kind": {NodeImage: "node"},
		`the nearest is "embedded"`:         {Backend: "embeded"},
		"--env: KUBECONFIG cannot be set":   {Env: []string{"KUBECONFIG=/x"}},
		"--rbac gone.yaml":                  {RBAC: "gone.yaml"},
	} {
		o.Logs = t.TempDir()
		NewWithT(t).Expect(Run(t.Context(), withVault(nil), o)).Error().To(MatchError(ContainSubstring(want)))
	}
}

// The command line offers to pull kind's node image once Load has passed.
func TestLoadRefusesACaptureOnKind(t *testing.T) {
	g, dump := NewWithT(t), t.TempDir()
	site := filepath.Join(dump, "site.yaml")
	const nodes = `{"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"}}]}`
	g.Expect(os.WriteFile(filepath.Join(dump, "nodes.json"), []byte(nodes), 0o600)).To(Succeed())
	g.Expect(os.WriteFile(site, []byte("capture: .\n"), 0o600)).To(Succeed())
	g.Expect(Options{Site: site}.Load(t.Context())).NotTo(BeNil())
	g.Expect(Options{Site: site, Backend: Kind}.Load(t.Context())).Error().To(MatchError(ContainSubstring("needs the embedded backend")))
}

func TestTheHiddenPathsDoNotTellWhichScenarioRuns(t *testing.T) {
	g, o := NewWithT(t), Options{Logs: t.TempDir(), Hide: []string{"a.yaml", "b.yaml"}}
	first, err := newPlan(t.Context(), Scenario{File: "a.yaml"}, o)
	g.Expect(first.Hide, err).To(ContainElements("a.yaml", "b.yaml", o.Logs))
	g.Expect(newPlan(t.Context(), Scenario{File: "b.yaml"}, o)).To(HaveField("Hide", first.Hide))
}
