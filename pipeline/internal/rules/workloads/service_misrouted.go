package workloads

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
		Cause:   "service-misrouted",
		System:  rule.Workloads,
		Symptom: true,
		Weak:    true,
		Subject: "the Service, as NAMESPACE/NAME",
		Evidence: "A Service selects nothing, while the ready workload that it seems to be for is behind no Service. Or it sends to a port " +
			"that its pods do not declare, by name or since an edit in the last hour",
		Reads:  workload.Reads("services", "endpointslices.discovery.k8s.io"),
		Detect: detectMisrouted,
	})
}

func detectMisrouted(_ context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
	index, indexErr := workload.All(v)
	services, servicesErr := access.ServiceList(v)
	serving, servingErr := v.Serving()
	if err := errors.Join(indexErr, servicesErr, servingErr); err != nil {
		return nil, err
	}
	for _, service := range services {
		if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName || v.CoversBackend(service.Namespace) != nil {
			continue
		}
		var evidence string
		var w *workload.Workload
		switch behind := index.Behind(service); {
		case len(behind) == 1 && slices.ContainsFunc(behind[0].Pods, workload.Ready):
			w, evidence = behind[0], wrongPort(v, service, behind[0])
		case len(behind) == 0 && !serving[client.ObjectKeyFromObject(service)]:
			if w = meantFor(index, service, services); w != nil {
				evidence = fmt.Sprintf("it has no endpoint, since its selector %s matches no pod. %s is ready and behind no Service, and its "+
					"pods have the labels %s", labels.Set(service.Spec.Selector), w.Ref(), labels.Set(w.Labels()))
			}
		}
		if evidence == "" {
			continue
		}
		id := workload.ObjectOf("Service", service)
		d := plan.Escalate(id.Subject(), evidence, "compare the two", v.Kubectl("describe", "service", "-n", id.Namespace, id.Name))
		d.Leads = []plan.Object{w.Object}
		found = append(found, d.Affecting("the Service's clients").Through(id).OfTenant(w.Tenant()))
	}
	return found, nil
}

// meantFor is nil for a Service that is only left over, as many are.
func meantFor(index *workload.Index, service *corev1.Service, all []*corev1.Service) *workload.Workload {
	for _, w := range index.In(service.Namespace) {
		resembles := w.Name == service.Name
		for key, value := range service.Spec.Selector {
			isName := key == "app" || key == "k8s-app" || key == "app.kubernetes.io/name"
			resembles = resembles || isName && w.Labels()[key] == value && declaresAny(w, service)
		}
		serves := func(other *corev1.Service) bool {
			return other.Namespace == w.Namespace && other.Spec.ClusterIP != corev1.ClusterIPNone && access.Selects(other, w.Labels())
		}
		if resembles && slices.ContainsFunc(w.Pods, workload.Ready) && !slices.ContainsFunc(all, serves) {
			return w
		}
	}
	return nil
}

// declaredPorts goes by a pod, which has the containers that admission added.
func declaredPorts(w *workload.Workload) (ports []corev1.ContainerPort) {
	if i := slices.IndexFunc(w.Pods, workload.Ready); i >= 0 {
		for _, c := range slices.Concat(w.Pods[i].Spec.InitContainers, w.Pods[i].Spec.Containers) {
			ports = append(ports, c.Ports...)
		}
	}
	return ports
}

func declaresAny(w *workload.Workload, service *corev1.Service) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return slices.ContainsFunc(declaredPorts(w), func(own corev1.ContainerPort) bool {
			return p.TargetPort == intstr.FromString(own.Name) || p.TargetPort.IntVal == own.ContainerPort
		})
	})
}

// wrongPort is empty unless none of the Service's ports is declared. A program may listen on a port that its pod does not declare,
// so a number counts only after an edit.
func wrongPort(v *access.View, service *corev1.Service, w *workload.Workload) string {
	if len(service.Spec.Ports) == 0 || declaresAny(w, service) || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return ""
	}
	target, declared := service.Spec.Ports[0].TargetPort, declaredPorts(w)
	if target.Type == intstr.String {
		return fmt.Sprintf("it sends to the port named %s, and the pods of %s have no such port", target.StrVal, w.Ref())
	}
	record, _ := v.Record(workload.ObjectOf("Service", service))
	edited := record.LastWrite().After(record.Created) || len(record.Writes) > 1
	if len(declared) == 0 || !edited || v.Since(record.LastWrite()) > time.Hour {
		return ""
	}
	return fmt.Sprintf("it sends to port %d, which the pods of %s do not declare. They declare %d",
		target.IntVal, w.Ref(), declared[0].ContainerPort)
}
