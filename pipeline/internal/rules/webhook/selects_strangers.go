package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    rule.ServiceSelectsStrangers,
		System:   rule.Workloads,
		Subject:  "the Service, as NAMESPACE/NAME",
		Evidence: "The Service selects ready pods of several workloads. Some of them declare or probe its target port, and others do not",
		Remedy:   "Escalate, since the labels belong to the workloads' owners",
		Reads:    callReads(),
		Detect:   detectStrangers,
	})
}

func detectStrangers(_ context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	index, indexErr := workload.All(v)
	services, servicesErr := access.ServiceList(v)
	hooks, hooksErr := allBackends(v)
	if err := errors.Join(indexErr, servicesErr, hooksErr); err != nil {
		return nil, err
	}
	for _, service := range services {
		key := client.ObjectKeyFromObject(service)
		own, strangers := splitByPort(service, index.Behind(service))
		if len(own) == 0 || len(strangers) == 0 {
			continue
		}
		evidence := fmt.Sprintf("its selector %s matches %s, which has its port, and also %s, which does not, so some connections may be "+
			"refused",
			labels.Set(service.Spec.Selector), own[0].Ref(), strangers[0].Ref())
		advice := "first give the pods of " + own[0].Ref() + " a label of their own, and only then add that label to the selector"
		d := plan.Escalate(key.String(), evidence, advice, v.Kubectl("get", "pods", "-n", key.Namespace, "--show-labels"))
		called := slices.ContainsFunc(hooks, func(b *backend) bool { return b.service == key && !b.ignored })
		d = d.Affecting("a share of the Service's clients").Through(workload.ObjectOf("Service", service))
		found = append(found, d.OfTenant(own[0].Tenant() && !called))
	}
	return found, nil
}

// splitByPort passes over a headless Service, whose clients choose a pod, and a named port, which only the pods that have it get.
func splitByPort(service *corev1.Service, behind []*workload.Workload) (own, strangers []*workload.Workload) {
	numbered := rule.Where(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.TargetPort.Type == intstr.Int })
	if len(behind) < 2 || service.Spec.ClusterIP == corev1.ClusterIPNone || len(numbered) == 0 {
		return nil, nil
	}
	for _, w := range behind {
		if slices.ContainsFunc(numbered, func(p corev1.ServicePort) bool { return declares(w, cmp.Or(p.TargetPort.IntVal, p.Port)) }) {
			own = append(own, w)
		} else if slices.ContainsFunc(w.Pods, workload.Ready) {
			strangers = append(strangers, w)
		}
	}
	return own, strangers
}

func declares(w *workload.Workload, port int32) bool {
	return slices.ContainsFunc(slices.Concat(w.Spec().InitContainers, w.Spec().Containers), func(c corev1.Container) bool {
		listed := slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port })
		return listed || probes(c.ReadinessProbe, port) || probes(c.LivenessProbe, port)
	})
}

func probes(probe *corev1.Probe, port int32) bool {
	if probe == nil {
		return false
	}
	return probe.HTTPGet != nil && probe.HTTPGet.Port.IntVal == port || probe.TCPSocket != nil && probe.TCPSocket.Port.IntVal == port
}
