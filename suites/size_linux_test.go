package suites_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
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
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: t{{$.N}}-{{$node}}, namespace: kube-node-lease, labels: {kubelet: absent}}
spec: {leaseDurationSeconds: 40}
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

// renewLeases stands in for the added nodes' kubelets, without which the controllers would set about evicting every pod.
func renewLeases(ctx context.Context, c client.Client) error {
	for poll.Pause(ctx, 10*time.Second) {
		var leases coordinationv1.LeaseList
		if err := c.List(ctx, &leases, client.MatchingLabels{"kubelet": "absent"}); err != nil {
			return fmt.Errorf("list the nodes' leases: %w", err)
		}
		var renewals errgroup.Group
		renewals.SetLimit(32)
		for _, lease := range leases.Items {
			lease.Spec.RenewTime = new(metav1.NowMicro())
			renewals.Go(func() error { return c.Update(ctx, &lease) })
		}
		if err := renewals.Wait(); err != nil {
			return fmt.Errorf("renew the nodes' leases: %w", err)
		}
	}
	return nil
}

var highWater = regexp.MustCompile(`\nVmHWM:\s+(\d+) kB`)

// runAndWeigh gives a command's highest memory in bytes. The figure in its rusage would include this process's own.
func runAndWeigh(cmd *exec.Cmd) (peak int, err error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	running, exited := context.WithCancel(context.Background())
	go func() {
		defer exited()
		_ = cmd.Wait() // doctor exits 1 when it has a finding.
	}()
	for poll.Pause(running, 20*time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		if match := highWater.FindSubmatch(status); match != nil {
			kB, _ := strconv.Atoi(string(match[1]))
			peak = max(peak, kB<<10)
		}
	}
	return peak, nil
}

// measureDoctor reports doctor's own CPU time too, since the API server that it waits for shares the machine's cores.
func measureDoctor(b *testing.B, script string, findings int) {
	var peak int
	var cpu time.Duration
	for b.Loop() {
		var output bytes.Buffer
		cmd := exec.Command("sh", "-c", `. "$1"; exec relapse doctor --json`, "sh", script)
		cmd.Stdout = &output
		memory, err := runAndWeigh(cmd)
		if err != nil {
			b.Fatalf("start doctor: %v", err)
		}
		var survey struct{ Findings []format.Finding }
		if err := json.Unmarshal(output.Bytes(), &survey); err != nil {
			b.Fatalf("read doctor's output: %v", err)
		}
		if len(survey.Findings) != findings || strings.Contains(output.String(), `"configured":true`) {
			b.Fatalf("want %d findings and every system checked: %s", findings, &output)
		}
		peak = max(peak, memory)
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s")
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
		renewing, stop := context.WithCancel(b.Context())
		var kubelets sync.WaitGroup
		defer kubelets.Wait()
		defer stop()
		kubelets.Go(func() {
			if err := renewLeases(renewing, admin); err != nil && renewing.Err() == nil {
				b.Error(err)
			}
		})
		have := 0
		for _, tenants := range []int{10, 100} {
			if err := addTenants(b.Context(), admin, have, tenants); err != nil {
				b.Error(err)
				return
			}
			have = tenants
			name := fmt.Sprintf("nodes=%d/pods=%d/webhooks=%d/attachments=%d", 5*tenants, 100*tenants, tenants, 20*tenants)
			b.Run(name, func(b *testing.B) { measureDoctor(b, entrance.Script, 1+tenants/10) })
		}
	}
	const role = "../deploy/doctor-role.yaml"
	options := harness.Options{Variant: "fixed-driver", Exec: "exit 1", RBAC: role, Logs: b.TempDir(), Keep: measure}
	result, err := harness.Run(b.Context(), scenario, options)
	if err != nil || result.Verdict != "fail" {
		b.Fatal(result.Explanation, err)
	}
}
