package controlplane

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "certs-renewed-not-restarted",
		System:  rule.ControlPlane,
		Subject: "kube-controller-manager or kube-scheduler",
		Evidence: "The component's lease has lapsed, the API server is being shown an expired client certificate, and the " +
			"component's certificate on its host is in date",
		Remedy:   "Restart its container or its BOSH job on one host. Escalate if the target has no way to those hosts",
		Reads:    []string{"leases.coordination.k8s.io", "nodes", "pods", "/metrics", "endpointslices.discovery.k8s.io"},
		Explains: []format.Cause{expiredClients},
		Detect:   detectNotRestarted,
	})
}

func detectNotRestarted(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	lapsed, err := lapsedLeases(v)
	if len(lapsed) == 0 {
		return nil, err
	}
	metrics, err := access.APIServerMetrics(v)
	refused := expiredCertificates(metrics)
	if refused == 0 {
		return nil, rule.Optional("whether clients have expired certificates", err)
	}
	var onDisk controlPlaneFiles
	masters, err := boshMasters(ctx, v)
	if len(masters) == 0 && err == nil {
		onDisk, err = expiredOnDisk(ctx, v)
	}
	if err != nil {
		return nil, err
	}
	// The components share one plan. While either has its old certificate, the other's repair could not be verified.
	var whole plan.Diagnosis
	for _, lease := range lapsed {
		evidence := fmt.Sprintf("%s, and the API server has been shown an expired client certificate %.0f times",
			lapseOf(v, lease), refused)
		// If nobody has renewed it, that is left to the symptoms.
		if len(masters) > 0 {
			whole = whole.And(diagnoseJob(ctx, v, masters, lease.Name, evidence))
		} else if renewed := onDisk.renewed(lease.Name); len(renewed) > 0 {
			whole = whole.And(restart(lease.Name, evidence, renewed)).Through(staticPods(v, lease.Name)...)
		} else if len(onDisk) == 0 {
			whole = whole.And(restartByHand(lease.Name, evidence)).Through(staticPods(v, lease.Name)...)
		}
	}
	if len(whole.Findings) == 0 {
		return nil, nil
	}
	if len(masters) > 0 && len(whole.Steps) > 0 {
		whole.Steps = append(whole.Steps, plan.Do(action.AwaitLeaders{}, "wait for the leases", "only a process that is accepted can renew one"))
	}
	return []plan.Diagnosis{whole.Affecting("every workload")}, nil
}

const readsAtStart = "it reads its certificate only as it starts"

// inDateOn ends the evidence. Only one replica is needed to take the lease, so heal restarts the first.
func inDateOn(file string, hosts []string) string {
	words := fmt.Sprintf(", while %s is in date on %s", file, hosts[0])
	if len(hosts) > 1 {
		words += "; once that replica leads, restart those on " + strings.Join(hosts[1:], ", ") + " yourself"
	}
	return words
}

func restart(component, evidence string, hosts []string) plan.Diagnosis {
	step := plan.Do(action.RestartStaticPod{Host: hosts[0], Component: component}, "restart "+component+" on "+hosts[0], readsAtStart)
	return plan.Repair(component, evidence+inDateOn(action.KubeconfigOf(component), hosts), step)
}

func restartByHand(component, evidence string) plan.Diagnosis {
	evidence += ". Its files could not be read, so they may not have been renewed at all"
	advice := "a process keeps the certificate that it started with. On each control-plane node, check that the files are renewed, " +
		"and then restart it. Deleting its mirror pod restarts nothing, and a new CA would lock out every node"
	manifest := "/etc/kubernetes/manifests/" + component + ".yaml"
	return plan.Escalate(component, evidence, advice,
		"kubeadm certs check-expiration", fmt.Sprintf("mv %s /root/ && sleep 20 && mv /root/%s.yaml %[1]s", manifest, component))
}

// controlPlaneFiles has the certificates that kubeadm shows as expired, by host.
type controlPlaneFiles map[string][]string

// renewed lists the hosts on which a component's certificate is in date.
func (all controlPlaneFiles) renewed(component string) []string {
	inDate := func(host string) bool { return !slices.Contains(all[host], action.KubeconfigOf(component)) }
	return rule.Where(slices.Sorted(maps.Keys(all)), inDate)
}

// expiredOnDisk leaves out a node that the target does not list under its name, or whose kubeadm gives no answer.
func expiredOnDisk(ctx context.Context, v *access.View) (controlPlaneFiles, error) {
	var nodes corev1.NodeList
	if err := v.Kube.List(ctx, &nodes, client.HasLabels{"node-role.kubernetes.io/control-plane"}); err != nil {
		return nil, fmt.Errorf("listing the control-plane nodes: %w", err)
	}
	all := controlPlaneFiles{}
	for _, node := range nodes.Items {
		if _, listed := v.Host(node.Name); !listed {
			continue
		}
		expired, err := action.ExpiredCertificates(ctx, v.Systems, node.Name)
		if err == nil {
			all[node.Name] = expired
		}
	}
	return all, nil
}
