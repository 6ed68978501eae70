// Package netpol evaluates https://kubernetes.io/docs/concepts/services-networking/network-policies/.
// The simulated network enforces its answers, and the judge compares them.
package netpol

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// End is one end of a connection. Pod is nil for an address that is not on the pod network.
type End struct {
	IP              netip.Addr
	Pod             *corev1.Pod
	NamespaceLabels labels.Set
}

// Ports are those on which a connection is allowed.
type Ports struct {
	all         bool
	listed      []networkingv1.NetworkPolicyPort
	destination *corev1.Pod
}

// Allowed applies the policies of the subject's namespace. If none selects the subject, every port is allowed.
func Allowed(policies []*networkingv1.NetworkPolicy, direction networkingv1.PolicyType, subject, other End) Ports {
	allowed := Ports{destination: other.Pod}
	if direction == networkingv1.PolicyTypeIngress {
		allowed.destination = subject.Pod
	}
	selected := false
	for _, policy := range policies {
		if !Selects(policy, direction, subject) {
			continue
		}
		selected = true
		isOther := func(peer networkingv1.NetworkPolicyPeer) bool { return isPeer(peer, policy.Namespace, other) }
		for _, r := range Rules(policy, direction) {
			if len(r.Peers) == 0 || slices.ContainsFunc(r.Peers, isOther) {
				allowed.all = allowed.all || len(r.Ports) == 0
				allowed.listed = append(allowed.listed, r.Ports...)
			}
		}
	}
	allowed.all = allowed.all || !selected
	return allowed
}

// Selects reports whether a policy of the subject's namespace applies to its traffic in that direction.
func Selects(policy *networkingv1.NetworkPolicy, direction networkingv1.PolicyType, subject End) bool {
	return subject.Pod != nil && slices.Contains(policy.Spec.PolicyTypes, direction) && matches(&policy.Spec.PodSelector, subject.Pod.Labels)
}

// Include reports whether a port of the destination is among them.
func (p Ports) Include(protocol corev1.Protocol, number int32) bool {
	return p.all || slices.ContainsFunc(p.listed, func(allowed networkingv1.NetworkPolicyPort) bool {
		return isPort(allowed, p.destination, protocol, number)
	})
}

// Rule is an ingress or an egress rule.
type Rule struct {
	Peers []networkingv1.NetworkPolicyPeer
	Ports []networkingv1.NetworkPolicyPort
}

// Rules are those of a policy for one direction.
func Rules(policy *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) (all []Rule) {
	if direction == networkingv1.PolicyTypeIngress {
		for _, r := range policy.Spec.Ingress {
			all = append(all, Rule{r.From, r.Ports})
		}
		return all
	}
	for _, r := range policy.Spec.Egress {
		all = append(all, Rule{r.To, r.Ports})
	}
	return all
}

func isPeer(peer networkingv1.NetworkPolicyPeer, policyNamespace string, e End) bool {
	if peer.IPBlock != nil {
		contains := func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(e.IP)
		}
		return contains(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, contains)
	}
	if e.Pod == nil || peer.PodSelector != nil && !matches(peer.PodSelector, e.Pod.Labels) {
		return false
	}
	if peer.NamespaceSelector == nil {
		return e.Pod.Namespace == policyNamespace
	}
	return matches(peer.NamespaceSelector, e.NamespaceLabels)
}

func isPort(allowed networkingv1.NetworkPolicyPort, destination *corev1.Pod, protocol corev1.Protocol, number int32) bool {
	switch {
	case ptr.Deref(allowed.Protocol, corev1.ProtocolTCP) != protocol:
		return false
	case allowed.Port == nil:
		return true
	case allowed.Port.Type == intstr.Int:
		return allowed.Port.IntVal <= number && number <= ptr.Deref(allowed.EndPort, allowed.Port.IntVal)
	case destination == nil:
		return false
	}
	for _, container := range destination.Spec.Containers {
		for _, named := range container.Ports {
			if named.Name == allowed.Port.StrVal && named.Protocol == protocol && named.ContainerPort == number {
				return true
			}
		}
	}
	return false
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
