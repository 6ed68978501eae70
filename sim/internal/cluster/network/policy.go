package network

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	networkinglisters "k8s.io/client-go/listers/networking/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// policies enforces https://kubernetes.io/docs/concepts/services-networking/network-policies/.
// It sees a connection after a Service's address has been replaced, as network plugins do.
type policies struct {
	policies   networkinglisters.NetworkPolicyLister
	namespaces corelisters.NamespaceLister
}

type port struct {
	protocol corev1.Protocol
	number   uint16
}

// EnforcePolicies makes the network obey the NetworkPolicies that the factory's informers see.
func (n *Network) EnforcePolicies(factory informers.SharedInformerFactory) error {
	policyInformer, namespaceInformer := factory.Networking().V1().NetworkPolicies(), factory.Core().V1().Namespaces()
	n.change(func() { n.policies = &policies{policyInformer.Lister(), namespaceInformer.Lister()} })
	reconsider := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { n.Reconsider() },
		UpdateFunc: func(_, _ any) { n.Reconsider() },
		DeleteFunc: func(any) { n.Reconsider() },
	}
	if _, err := policyInformer.Informer().AddEventHandler(reconsider); err != nil {
		return err
	}
	_, err := namespaceInformer.Informer().AddEventHandler(reconsider)
	return err
}

func (p *policies) allow(from, to end, at port) bool {
	// A pod cannot block its own node.
	fromOwnNode := from.pod == nil && from.node == to.node
	return p.permits(networkingv1.PolicyTypeEgress, from, to, to, at) &&
		(fromOwnNode || p.permits(networkingv1.PolicyTypeIngress, to, from, to, at))
}

// permits applies the policies that select the subject. With none, everything is allowed; otherwise what any of them allows.
func (p *policies) permits(direction networkingv1.PolicyType, subject, other, destination end, at port) bool {
	if subject.pod == nil {
		return true
	}
	// Listing a cache cannot fail.
	all, _ := p.policies.NetworkPolicies(subject.pod.Namespace).List(labels.Everything())
	selected := false
	for _, policy := range all {
		if !slices.Contains(policy.Spec.PolicyTypes, direction) || !selects(&policy.Spec.PodSelector, subject.pod.Labels) {
			continue
		}
		selected = true
		for _, r := range rules(policy, direction) {
			peerFits := len(r.peers) == 0 || slices.ContainsFunc(r.peers, func(peer networkingv1.NetworkPolicyPeer) bool {
				return p.isPeer(peer, policy.Namespace, other)
			})
			portFits := len(r.ports) == 0 || slices.ContainsFunc(r.ports, func(allowed networkingv1.NetworkPolicyPort) bool {
				return isPort(allowed, destination.pod, at)
			})
			if peerFits && portFits {
				return true
			}
		}
	}
	return !selected
}

type rule struct {
	peers []networkingv1.NetworkPolicyPeer
	ports []networkingv1.NetworkPolicyPort
}

func rules(policy *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) (all []rule) {
	if direction == networkingv1.PolicyTypeIngress {
		for _, r := range policy.Spec.Ingress {
			all = append(all, rule{r.From, r.Ports})
		}
		return all
	}
	for _, r := range policy.Spec.Egress {
		all = append(all, rule{r.To, r.Ports})
	}
	return all
}

func (p *policies) isPeer(peer networkingv1.NetworkPolicyPeer, policyNamespace string, e end) bool {
	if peer.IPBlock != nil {
		contains := func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(e.ip)
		}
		return contains(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, contains)
	}
	if e.pod == nil || peer.PodSelector != nil && !selects(peer.PodSelector, e.pod.Labels) {
		return false
	}
	if peer.NamespaceSelector == nil {
		return e.pod.Namespace == policyNamespace
	}
	namespace, err := p.namespaces.Get(e.pod.Namespace)
	return err == nil && selects(peer.NamespaceSelector, namespace.Labels)
}

func isPort(allowed networkingv1.NetworkPolicyPort, destination *corev1.Pod, at port) bool {
	switch {
	case ptr.Deref(allowed.Protocol, corev1.ProtocolTCP) != at.protocol:
		return false
	case allowed.Port == nil:
		return true
	case allowed.Port.Type == intstr.Int:
		return allowed.Port.IntVal <= int32(at.number) && int32(at.number) <= ptr.Deref(allowed.EndPort, allowed.Port.IntVal)
	case destination == nil:
		return false
	}
	for _, container := range destination.Spec.Containers {
		for _, named := range container.Ports {
			if named.Name == allowed.Port.StrVal && named.Protocol == at.protocol && named.ContainerPort == int32(at.number) {
				return true
			}
		}
	}
	return false
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
