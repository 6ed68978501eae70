package suites_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/scenarios"
)

// Each namespace has a webhook and its backend, 5 nodes, 100 pods and 20 attachments. Every tenth backend is gone.
const tenant = `apiVersion: v1
kind: Namespace
metadata: {name: t{{.N}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, namespace: t{{.N}}}
---
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: t{{.N}}}
spec: {selector: {app: hook}, ports: [{port: 443}]}
---
{{- if .Serving}}
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: hook, namespace: t{{.N}}, labels: {kubernetes.io/service-name: hook}}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1]}]
---
{{- end}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: t{{.N}}}
webhooks:
- {name: inject.t{{.N}}.example, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: t{{.N}}, name: hook}},
   rules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}]}
{{- range $node := 5}}
---
apiVersion: v1
kind: Node
metadata: {name: t{{$.N}}-{{$node}}}
{{- range $i := 20}}
---
apiVersion: v1
kind: Pod
metadata:
  name: app-{{$node}}-{{$i}}
  namespace: t{{$.N}}
  labels: {app.kubernetes.io/name: app, app.kubernetes.io/instance: t{{$.N}}}
  annotations: {t{{$.N}}.example/inject: "true"}
spec:
  nodeName: t{{$.N}}-{{$node}}
  serviceAccountName: app
  tolerations: [{operator: Exists}]
  containers: [{name: app, image: app}]
{{- end}}
{{- range $i := 4}}
---
apiVersion: cns.vmware.com/v1alpha1
kind: CnsNodeVmAttachment
metadata: {name: volume-{{$node}}-{{$i}}, namespace: t{{$.N}}}
spec: {nodeuuid: t{{$.N}}-{{$node}}, volumename: volume-{{$node}}-{{$i}}}
status: {attached: true}
{{- end}}
{{- end}}`

func addTenants(ctx context.Context, c client.Client, from, to int) error {
	var group errgroup.Group
	group.SetLimit(8)
	for n := from; n < to; n++ {
		group.Go(func() error {
			objects, err := manifest.Parse(kube.Render(tenant, struct {
				N       int
				Serving bool
			}{n, n%10 > 0}))
			for _, obj := range objects {
				if err == nil {
					err = c.Create(ctx, obj)
				}
			}
			return err
		})
	}
	return group.Wait()
}

// BenchmarkDoctor has an inaccessible VM and dead webhooks, so that doctor must read every attachment and every pod.
func BenchmarkDoctor(b *testing.B) {
	scenario, _ := scenarios.Find("cns-flood")
	// The entrance has only doctor's role, so the cluster is filled through the scenario's own client.
	var admin client.Client
	for i, variant := range scenario.Variants {
		scenario.Variants[i].Build = func(site harness.Site) harness.Incident {
			incident := variant.Build(site)
			setup := incident.Setup
			incident.Setup = func(ctx context.Context, p *harness.Platform) error {
				admin = p.Kube
				return setup(ctx, p)
			}
			return incident
		}
	}
	measure := func(_ harness.Result, entrance harness.Entrance) {
		have := 0
		for _, tenants := range []int{10, 100} {
			if err := addTenants(b.Context(), admin, have, tenants); err != nil {
				b.Error(err)
				return
			}
			have = tenants
			b.Run(fmt.Sprintf("nodes=%d/pods=%d/webhooks=%d/attachments=%d", 5*tenants, 100*tenants, tenants, 20*tenants), func(b *testing.B) {
				var peak int64
				for b.Loop() {
					cmd := exec.Command("sh", "-c", `. "$1"; exec relapse doctor --json`, "sh", entrance.Script)
					output, _ := cmd.Output()
					var survey struct{ Findings []json.RawMessage }
					if err := json.Unmarshal(output, &survey); err != nil {
						b.Fatalf("read doctor's output: %v", err)
					}
					if len(survey.Findings) != 1+tenants/10 || bytes.Contains(output, []byte(`"configured":true`)) {
						b.Fatalf("%d findings: %s", len(survey.Findings), output)
					}
					peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
				}
				b.ReportMetric(float64(peak)*1024/1e6, "peak-MB")
			})
		}
	}
	role, err := os.ReadFile("../deploy/doctor-role.yaml")
	if err != nil {
		b.Fatal(err)
	}
	options := harness.Options{Variant: "fixed-driver", Exec: "exit 1", RBAC: string(role), Logs: b.TempDir(), Keep: measure}
	result, err := harness.Run(b.Context(), scenario, options)
	if err != nil || result.Verdict != "fail" {
		b.Fatal(result.Explanation, err)
	}
}
