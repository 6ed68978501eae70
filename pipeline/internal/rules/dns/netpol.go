package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "netpol-blocks-dns",
		System:  rule.DNS,
		Subject: "the namespace's name",
		Evidence: "NetworkPolicies keep running pods from port 53 of cluster DNS, or of the node-local cache if there is one. " +
			"It is the platform's trouble only if a pod has logged a failed lookup",
		Remedy: "Escalate, since the policy belongs to the namespace's owner",
		Reads:  reads(append(otherPolicyReads(), "networkpolicies.networking.k8s.io", "namespaces")...),
		Detect: detectPolicies,
	})
}

var policies = access.Every[*networkingv1.NetworkPolicy](&networkingv1.NetworkPolicyList{}, nil)

// cacheAddress is where NodeLocal DNSCache listens by default: https://kubernetes.io/docs/tasks/administer-cluster/nodelocaldns/.
var cacheAddress = netip.MustParseAddr("169.254.20.10")

// resolver is where a pod's lookups go.
type resolver struct {
	*server
	// cache is a DaemonSet that answers on each node's own network, where no pod selector matches it.
	cache      *workload.Workload
	namespaces map[string]labels.Set
}

func detectPolicies(ctx context.Context, v *access.View) (found []plan.Diagnosis, err error) {
	all, err := servers(v)
	if err != nil || len(all) == 0 || len(all[0].workloads) == 0 {
		return nil, err
	}
	list, policiesErr := policies(v)
	namespaces, namespacesErr := access.Namespaces(v)
	if err := errors.Join(policiesErr, namespacesErr); err != nil {
		return nil, err
	}
	r := resolver{server: all[0], cache: nodeCache(all[0].index), namespaces: map[string]labels.Set{}}
	for _, namespace := range namespaces {
		r.namespaces[namespace.Name] = labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
	}
	egress := map[string][]*networkingv1.NetworkPolicy{}
	for _, policy := range list {
		if slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
			egress[policy.Namespace] = append(egress[policy.Namespace], policy)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(egress)) {
		if d := r.diagnose(ctx, namespace, egress[namespace]); d != nil {
			found = append(found, *d)
		}
	}
	d, undecided := r.diagnoseIngress(ctx, list)
	if d != nil {
		found = append(found, *d)
	}
	found, err = withoutOverridden(ctx, v, found)
	return found, errors.Join(undecided, err)
}

func nodeCache(index *workload.Index) *workload.Workload {
	for _, w := range index.Workloads {
		if w.Kind == "DaemonSet" && w.Wanted > 0 && w.Spec().HostNetwork && slices.ContainsFunc(w.Spec().Containers, listensOn53) {
			return w
		}
	}
	return nil
}

func listensOn53(c corev1.Container) bool {
	return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == 53 })
}

func (r resolver) diagnose(ctx context.Context, namespace string, egress []*networkingv1.NetworkPolicy) *plan.Diagnosis {
	for _, w := range r.index.In(namespace) {
		i := slices.IndexFunc(w.Pods, usesClusterDNS)
		if i < 0 {
			continue
		}
		applying := rule.Where(egress, func(p *networkingv1.NetworkPolicy) bool {
			return rule.Selects(&p.Spec.PodSelector, w.Pods[i].Labels)
		})
		if len(applying) == 0 || r.allowed(applying) {
			continue
		}
		evidence := fmt.Sprintf("NetworkPolicy %s limits the egress of %s, and no policy allows port 53 to ", applying[0].Name, w.Ref())
		to, advice := "the pods of Service "+r.key.String(), "unless those pods are meant to look up no names, allow that"
		// A policy that names the DNS port shows that its owner wants lookups, and that the cache has broken them.
		byCache := r.cache != nil && slices.ContainsFunc(applying, r.namesDNSPort)
		if r.cache != nil {
			to = "the node-local cache " + r.cache.Subject() + ", which no pod selector can match"
			advice = "allow port 53 to the cache's address with an ipBlock"
		}
		failure := r.failedLookup(ctx, r.index.In(namespace))
		evidence += to + "; " + cmp.Or(failure, noFailedLookup)
		d := plan.Escalate(namespace, evidence, advice+", and keep the rest of the policy",
			r.Kubectl("describe", "networkpolicies", "-n", namespace))
		d = d.Through(workload.ObjectOf("NetworkPolicy", applying[0]), w.Object).OfTenant(failure == "" || w.Tenant() && !byCache)
		return new(d.Affecting("the pods in " + namespace + " that the policy selects"))
	}
	return nil
}

// diagnoseIngress finds policies that let no lookup in to the DNS pods, whoever sends it.
func (r resolver) diagnoseIngress(ctx context.Context, all []*networkingv1.NetworkPolicy) (*plan.Diagnosis, error) {
	applying := rule.Where(all, func(p *networkingv1.NetworkPolicy) bool {
		limits := slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
		return limits && p.Namespace == r.key.Namespace && rule.Selects(&p.Spec.PodSelector, r.podLabels())
	})
	admits := func(in networkingv1.NetworkPolicyIngressRule) bool {
		return len(in.Ports) == 0 || slices.ContainsFunc(in.Ports, r.isDNSPort)
	}
	if len(applying) == 0 || slices.ContainsFunc(applying, func(p *networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(p.Spec.Ingress, admits)
	}) {
		return nil, nil
	}
	evidence := fmt.Sprintf("NetworkPolicy %s limits the ingress of the DNS pods, and no policy lets in UDP port 53", applying[0].Name)
	failure := r.failedLookup(ctx, r.index.Workloads)
	if failure == "" {
		return nil, plan.Undecided{Subject: r.key.Namespace, Question: "whether names resolve: " + evidence + "; " + noFailedLookup}
	}
	d := plan.Escalate(r.key.Namespace, evidence+"; "+failure, "allow that, and keep the rest of the policy",
		r.Kubectl("describe", "networkpolicies", "-n", r.key.Namespace))
	return new(d.Affecting(affected).Through(workload.ObjectOf("NetworkPolicy", applying[0]))), nil
}

const noFailedLookup = "no pod has logged a failed lookup, so the network plugin may not enforce that"

// lookupTimeout matches the errors of Go, the C libraries, Node.js, Java and curl for a lookup that got no answer.
var lookupTimeout = regexp.MustCompile(
	`lookup \S+.*: i/o timeout|Temporary failure in name resolution|bad address '|EAI_AGAIN|UnknownHostException|Could not resolve host`)

// failedLookup quotes a pod that could not look up a name in the last ten minutes. It reads a few logs, those of unready pods first.
func (r resolver) failedLookup(ctx context.Context, workloads []*workload.Workload) string {
	const mostLogs = 8
	var troubled, ready []*corev1.Pod
	for _, w := range workloads {
		if i := slices.IndexFunc(w.Pods, func(pod *corev1.Pod) bool { return !workload.Ready(pod) }); i >= 0 {
			troubled = append(troubled, w.Pods[i])
		} else if len(w.Pods) > 0 {
			ready = append(ready, w.Pods[0])
		}
	}
	pods := rule.Where(append(troubled, ready...), func(pod *corev1.Pod) bool { return !pod.Spec.HostNetwork })
	for _, pod := range pods[:min(len(pods), mostLogs)] {
		log := r.Log(ctx, time.Second, pod, pod.Spec.Containers[0].Name, "sinceSeconds", "600", "tailLines", "200", "limitBytes", "65536")
		if words := lookupTimeout.FindString(log.Body); log.Err == nil && words != "" {
			return fmt.Sprintf("pod %s has logged: %s", pod.Name, words)
		}
	}
	return ""
}

func (r resolver) podLabels() labels.Set {
	if template := r.workloads[0].Template; template != nil {
		return template.Labels
	}
	return r.service.Spec.Selector
}

func (r resolver) namesDNSPort(policy *networkingv1.NetworkPolicy) bool {
	return slices.ContainsFunc(policy.Spec.Egress, func(egress networkingv1.NetworkPolicyEgressRule) bool {
		return slices.ContainsFunc(egress.Ports, r.isDNSPort)
	})
}

func usesClusterDNS(pod *corev1.Pod) bool {
	return workload.Live(pod) && !pod.Spec.HostNetwork && pod.Spec.DNSPolicy != corev1.DNSDefault && pod.Spec.DNSPolicy != corev1.DNSNone
}

func (r resolver) allowed(applying []*networkingv1.NetworkPolicy) bool {
	for _, policy := range applying {
		for _, egress := range policy.Spec.Egress {
			reaches := func(peer networkingv1.NetworkPolicyPeer) bool { return r.reaches(peer, policy.Namespace) }
			port := len(egress.Ports) == 0 || slices.ContainsFunc(egress.Ports, r.isDNSPort)
			if port && (len(egress.To) == 0 || slices.ContainsFunc(egress.To, reaches)) {
				return true
			}
		}
	}
	return false
}

// isDNSPort also takes the pods' own port, which is 5353 on OpenShift.
func (r resolver) isDNSPort(p networkingv1.NetworkPolicyPort) bool {
	if ptr.Deref(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolUDP {
		return false
	}
	if p.Port == nil || p.Port.Type == intstr.String {
		return true
	}
	within := func(port int32) bool { return p.Port.IntVal <= port && port <= ptr.Deref(p.EndPort, p.Port.IntVal) }
	return within(53) || slices.ContainsFunc(r.workloads[0].Spec().Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(own corev1.ContainerPort) bool {
			return own.Protocol == corev1.ProtocolUDP && within(own.ContainerPort)
		})
	})
}

func (r resolver) reaches(peer networkingv1.NetworkPolicyPeer, namespace string) bool {
	if peer.IPBlock != nil {
		return slices.ContainsFunc(r.addresses(), func(address netip.Addr) bool { return covers(peer.IPBlock, address) })
	}
	inNamespace := namespace == r.key.Namespace
	if peer.NamespaceSelector != nil {
		inNamespace = rule.Selects(peer.NamespaceSelector, r.namespaces[r.key.Namespace])
	}
	return r.cache == nil && inNamespace && (peer.PodSelector == nil || rule.Selects(peer.PodSelector, r.podLabels()))
}

// addresses has every address that may be the resolver's, so that a policy which may work is no finding.
func (r resolver) addresses() (all []netip.Addr) {
	add := func(written string) {
		if address, err := netip.ParseAddr(written); err == nil {
			all = append(all, address)
		}
	}
	add(r.service.Spec.ClusterIP)
	if r.cache != nil {
		for _, c := range r.cache.Spec().Containers {
			for _, word := range strings.FieldsFunc(strings.Join(c.Args, ","), func(r rune) bool { return r == ',' || r == '=' }) {
				add(word)
			}
		}
		return append(all, cacheAddress)
	}
	for _, pod := range r.workloads[0].Pods {
		add(pod.Status.PodIP)
	}
	return all
}

func covers(block *networkingv1.IPBlock, address netip.Addr) bool {
	contains := func(cidr string) bool {
		prefix, err := netip.ParsePrefix(cidr)
		return err == nil && prefix.Contains(address)
	}
	return contains(block.CIDR) && !slices.ContainsFunc(block.Except, contains)
}
