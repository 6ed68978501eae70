// Package dns has the rules about cluster DNS.
package dns

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func reads(more ...string) []string {
	return workload.Reads(append(more, "services", "endpointslices.discovery.k8s.io")...)
}

const affected = "every pod that looks up a name"

// server is a Service that answers pods' lookups.
type server struct {
	*access.View
	key       client.ObjectKey
	service   *corev1.Service
	serving   bool
	index     *workload.Index
	workloads []*workload.Workload
}

// isClusterDNS knows the label that CoreDNS has kept from kube-dns, and OpenShift's Service.
// NodeLocal DNSCache's kube-dns-upstream has the label too, and is only a second way to the same pods.
func isClusterDNS(service *corev1.Service) bool {
	if service.Namespace == "openshift-dns" {
		return service.Name == "dns-default"
	}
	labelled := service.Labels["k8s-app"] == "kube-dns" || service.Namespace == metav1.NamespaceSystem && service.Name == "kube-dns"
	answers := service.Name == "kube-dns" ||
		slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == 53 })
	return labelled && answers && service.Name != "kube-dns-upstream"
}

var servers = access.Shared(func(_ context.Context, v *access.View) (found []*server, err error) {
	services, servicesErr := access.ServiceList(v)
	serving, servingErr := v.Serving()
	index, indexErr := workload.All(v)
	if err := errors.Join(servicesErr, servingErr, indexErr); err != nil {
		return nil, err
	}
	for _, service := range rule.Where(services, isClusterDNS) {
		key := client.ObjectKeyFromObject(service)
		found = append(found, &server{v, key, service, serving[key], index, index.Behind(service)})
	}
	if len(found) == 0 {
		return nil, v.CoversBackend(metav1.NamespaceSystem)
	}
	return found, nil
})

// eachServer diagnoses each Service of cluster DNS.
func eachServer(diagnose func(*server, context.Context) (*plan.Diagnosis, error)) rule.Detect {
	return func(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
		all, err := servers(v)
		if err != nil {
			return nil, err
		}
		if len(all) == 0 {
			return nil, plan.Unseen("whether names resolve: the cluster has no DNS Service")
		}
		return rule.Each(all, func(s *server) (*plan.Diagnosis, error) {
			// https://cloud.google.com/kubernetes-engine/docs/how-to/cloud-dns tells its users to scale both to zero.
			if s.scaledAway() && s.onGKE() && !s.autoscaled() {
				return nil, plan.Unseen("whether names resolve: kube-dns and its autoscaler are at zero, as on GKE with Cloud DNS")
			}
			if err := v.CoversBackend(s.key.Namespace); err != nil {
				return nil, err
			}
			return diagnose(s, ctx)
		})
	}
}

func (s *server) scaledAway() bool {
	return !s.serving && !slices.ContainsFunc(s.workloads, func(w *workload.Workload) bool { return w.Wanted > 0 })
}

func (s *server) autoscaled() bool {
	autoscaler := s.index.Find(plan.Object{Kind: "Deployment", Namespace: s.key.Namespace, Name: "kube-dns-autoscaler"})
	return autoscaler != nil && autoscaler.Wanted > 0
}

func (s *server) onGKE() bool {
	nodes, _ := access.Nodes(s.View) // The index has read them.
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		return node.Labels["cloud.google.com/gke-nodepool"] != "" || strings.Contains(node.Status.NodeInfo.KubeletVersion, "-gke.")
	})
}

// unready lists the DNS pods that are meant to run, and are not ready or keep crashing.
func (s *server) unready() (pods []corev1.Pod) {
	for _, w := range s.workloads {
		for _, pod := range w.Pods {
			if workload.Live(pod) && (!workload.Ready(pod) || s.index.TroubleOf(pod) != nil) {
				pods = append(pods, *pod)
			}
		}
	}
	return pods
}
