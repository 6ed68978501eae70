//go:build kind

package kind_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/relapse-harness/relapse/harness"
)

const volume = `apiVersion: v1
kind: PersistentVolume
metadata: {name: reports}
spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, hostPath: {path: /var/reports}, storageClassName: "", claimRef: {namespace: gate, name: reports}}
`

// The baseline claims that the example runbook handles both variants, and it handles one.
const baseline = `{"schema": 1, "cases": [
	{"scenario": "dead-webhook", "variant": "scaled-down", "backend": "embedded", "seed": 0, "verdict": "pass", "reason": "recovered"},
	{"scenario": "dead-webhook", "variant": "uninstalled-in-use", "backend": "embedded", "seed": 0, "verdict": "pass", "reason": "escalated"}]}`

func TestTheIndexedJobGathersItsShards(t *testing.T) {
	image := os.Getenv("IMAGE")
	if image == "" {
		t.Fatal("IMAGE must name the result of make image")
	}
	environment.Test(t, features.New("indexed job").Assess("finds the regression in one shard", func(ctx context.Context, t *testing.T, _ *envconf.Config) context.Context {
		g, folder := NewWithT(t), t.TempDir()
		fix, err := os.ReadFile("../../examples/runbook/fix.sh")
		g.Expect(err).NotTo(HaveOccurred())
		for name, content := range map[string]string{"fix.sh": string(fix), "baseline.json": baseline, "relapse.yaml": "{exec: ./fix.sh, baseline: baseline.json}"} {
			g.Expect(os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600)).To(Succeed())
		}
		e, err := findEngine(ctx)
		g.Expect(err).NotTo(HaveOccurred())

		// A scenario with no fault is a way to borrow a cluster.
		var node string
		prepare := func(ctx context.Context, p *harness.Platform) error {
			node = p.ControlPlane
			return p.Apply(ctx, volume)
		}
		cluster := harness.Scenario{Name: "cluster", Variants: []harness.Variant{{Name: "empty", Build: func(harness.Site) harness.Incident {
			return harness.Incident{Checks: []harness.Check{{Name: "it has a volume", Run: prepare}}}
		}}}}
		var output []byte
		var status error
		o := options(t)
		o.Exec, o.Keep = "true", func(_ harness.Result, entrance harness.Entrance) {
			cmd := exec.CommandContext(ctx, "sh", "-ec", `. "$1"
				container=$(basename "$(kubectl get node "$4" -o jsonpath={.spec.providerID})")
				$2 save "$3" | $2 exec -i "$container" ctr --namespace k8s.io images import -
				$2 exec "$container" install -d -m 777 /var/reports
				timeout 10m ../../ci/kubernetes/gate.sh gate "$3" "$5" 2`, "sh", entrance.Script, string(e), image, node, folder)
			output, status = cmd.CombinedOutput()
		}
		g.Expect(harness.Run(ctx, cluster, o)).To(HaveField("Verdict", BeEquivalentTo("pass")))
		g.Expect(string(output)).To(MatchRegexp(`1 passed, 1 failed, 0 inconclusive\nreport: /reports/merged/report.html\nunchanged +dead-webhook/scaled-down.*\nregressed +dead-webhook/uninstalled-in-use`))
		g.Expect(status).To(MatchError("exit status 1"))
		return ctx
	}).Feature())
}
