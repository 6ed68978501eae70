package dns

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "dns-lookups-failing",
		System:  rule.DNS,
		Symptom: true,
		Subject: "the DNS Service, as NAMESPACE/NAME",
		Evidence: "DNS pods are ready, but their Service does not lead to their UDP port, " +
			"or they have logged ten failed lookups in the last half minute",
		Reads:  reads(),
		Detect: eachServer((*server).diagnoseLookups),
	})
}

// manyErrors is more than the odd timeout of an upstream server, which every cluster has.
const manyErrors = 10

func (s *server) diagnoseLookups(ctx context.Context) (*plan.Diagnosis, error) {
	if !s.serving {
		return nil, nil
	}
	evidence := s.misrouted()
	if evidence == "" {
		lines, err := s.recentLog(ctx)
		failures := rule.Where(lines, func(line string) bool { return strings.Contains(line, "[ERROR] plugin/errors") })
		if len(failures) < manyErrors {
			return nil, err
		}
		evidence = "its pods are ready and keep logging errors: " + failures[len(failures)-1]
	}
	d := plan.Escalate(s.key.String(), evidence, "check the Service's ports, and the servers that the Corefile forwards to",
		s.Kubectl("logs", "-n", s.key.Namespace, "-l", labels.Set(s.service.Spec.Selector).String(), "--tail=20"))
	return new(d.Affecting(affected).Through(workload.ObjectOf("Service", s.service)).
		Blaming(plan.AnyCauseIn(rule.DNS), plan.AnyCauseIn(rule.NSX))), nil
}

// misrouted says why the Service cannot bring a lookup to its pods. It is empty if it can, or if the pods declare no UDP port.
func (s *server) misrouted() string {
	var declared []int32
	for _, w := range s.workloads {
		for _, c := range w.Spec().Containers {
			for _, port := range rule.Where(c.Ports, func(p corev1.ContainerPort) bool { return p.Protocol == corev1.ProtocolUDP }) {
				declared = append(declared, port.ContainerPort)
			}
		}
	}
	i := slices.IndexFunc(s.service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == 53 && p.Protocol != corev1.ProtocolTCP })
	if i < 0 {
		return "the Service has no UDP port 53"
	}
	target := s.service.Spec.Ports[i].TargetPort.IntVal
	if target != 0 && len(declared) > 0 && !slices.Contains(declared, target) {
		return fmt.Sprintf("the Service sends lookups to port %d, and its pods listen on %d", target, declared[0])
	}
	return ""
}

// recentLog is what the first ready DNS pod has logged in the last half minute.
func (s *server) recentLog(ctx context.Context) ([]string, error) {
	for _, w := range s.workloads {
		ready := rule.Where(w.Pods, workload.Ready)
		if len(ready) == 0 {
			continue
		}
		pod := ready[0]
		answer := s.Log(ctx, time.Second, pod, pod.Spec.Containers[0].Name, "sinceSeconds", "30", "tailLines", "200", "limitBytes", "65536")
		if access.UnlessCaptured(answer.Err) == nil && answer.Err != nil {
			return nil, plan.Unseen("whether DNS logs errors: the capture has no log of it with times")
		} else if answer.Err != nil {
			return nil, plan.Unseen("whether DNS logs errors: " + answer.Err.Error())
		}
		return strings.Split(answer.Body, "\n"), nil
	}
	return nil, nil
}
