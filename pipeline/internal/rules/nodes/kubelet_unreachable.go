package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "kubelet-unreachable",
		System:   rule.Nodes,
		Symptom:  true,
		Subject:  `the word "kubelets"`,
		Evidence: "Requests for logs or exec have failed, and the API server cannot get a pod's log from a Ready node now",
		Reads:    []string{"/metrics", "endpointslices.discovery.k8s.io", "nodes", "pods", "pods/log"},
		Detect:   detectUnreachableKubelets,
	})
}

func detectUnreachableKubelets(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	metrics, _ := access.APIServerMetrics(v) // The rules about the control plane report the error.
	failed := slices.ContainsFunc(metrics.Samples("apiserver_request_total", access.Labels{"resource": "pods"}),
		func(s access.Sample) bool {
			return slices.Contains([]string{"log", "exec"}, s.Labels["subresource"]) && strings.HasPrefix(s.Labels["code"], "5")
		})
	nodes, err := access.Nodes(v)
	if !failed || err != nil {
		return nil, cmp.Or(err, noNodes(nodes))
	}
	var ready []string
	for _, node := range nodes {
		if workload.NodeReady(node) && !workload.Leaving(node) {
			ready = append(ready, node.Name)
		}
	}
	failure, err := logFailure(ctx, v, ready)
	if failure == "" {
		return nil, err
	}
	d := plan.Escalate("kubelets", failure,
		"look for a firewall or a broken tunnel between the control plane and port 10250, and check the kubelet's certificate",
		v.Kubectl("get", "nodes", "-o", "wide"))
	return []plan.Diagnosis{d.Affecting("logs, exec and port-forward").
		Blaming(plan.AnyFindingOf(csrPending), plan.AnyFindingOf(rule.NodeNotReady))}, nil
}

// logFailure tries a pod's log on a few of the nodes. It is empty if each of their kubelets answers.
func logFailure(ctx context.Context, v *access.View, nodes []string) (string, error) {
	const mostTried, limit = 5, 5 * time.Second
	pods, err := access.Pods(v)
	var tried []*corev1.Pod
	for _, pod := range pods {
		untried := !slices.ContainsFunc(tried, func(other *corev1.Pod) bool { return other.Spec.NodeName == pod.Spec.NodeName })
		if len(tried) < mostTried && untried && workload.Ready(pod) && slices.Contains(nodes, pod.Spec.NodeName) {
			tried = append(tried, pod)
		}
	}
	for _, pod := range tried {
		answer := v.Log(ctx, limit, pod, pod.Spec.Containers[0].Name, "tailLines", "1", "limitBytes", "1")
		if answer.Status >= http.StatusInternalServerError || errors.Is(answer.Err, context.DeadlineExceeded) && !poll.Over(ctx) {
			return fmt.Sprintf("the log of a pod on %s cannot be read: %v", pod.Spec.NodeName, answer.Err), nil
		}
	}
	return "", cmp.Or(err, ctx.Err())
}
