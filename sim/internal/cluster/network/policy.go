package network

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/netpol"
)

// policies enforces NetworkPolicies. It sees a connection after a Service's address has been replaced, as network plugins do.
type policies struct {
	// byNamespace takes each change in turn. An informer's cache runs ahead, and could skip a policy that is soon deleted.
	byNamespace map[string][]*networkingv1.NetworkPolicy
	namespaces  corelisters.NamespaceLister
}

type port struct {
	protocol corev1.Protocol
	number   uint16
}

// EnforcePolicies makes the network obey the NetworkPolicies that the factory's informers see.
func (n *Network) EnforcePolicies(factory informers.SharedInformerFactory) error {
	namespaces := factory.Core().V1().Namespaces()
	n.change(func() { n.policies = &policies{map[string][]*networkingv1.NetworkPolicy{}, namespaces.Lister()} })
	if _, err := factory.Networking().V1().NetworkPolicies().Informer().AddEventHandler(kube.OnChange(n.setPolicy)); err != nil {
		return err
	}
	_, err := namespaces.Informer().AddEventHandler(kube.OnChange(func(namespace *corev1.Namespace, _ bool) {
		n.apply(func() {})
		n.observer(namespace.Name, nil)
	}))
	return err
}

func (n *Network) setPolicy(policy *networkingv1.NetworkPolicy, gone bool) {
	n.apply(func() {
		sameName := func(other *networkingv1.NetworkPolicy) bool { return other.Name == policy.Name }
		all := slices.DeleteFunc(n.policies.byNamespace[policy.Namespace], sameName)
		if !gone {
			all = append(all, policy)
		}
		n.policies.byNamespace[policy.Namespace] = all
	})
	n.observer(policy.Namespace, nil)
}

func (p *policies) allow(from, to end, at port) bool {
	// A pod cannot block its own node.
	fromOwnNode := from.pod == nil && from.node == to.node
	return p.permits(networkingv1.PolicyTypeEgress, from, to, at) && (fromOwnNode || p.permits(networkingv1.PolicyTypeIngress, to, from, at))
}

func (p *policies) permits(direction networkingv1.PolicyType, subject, other end, at port) bool {
	if subject.pod == nil {
		return true
	}
	all := p.byNamespace[subject.pod.Namespace]
	return netpol.Allowed(all, direction, p.describe(subject), p.describe(other)).Include(at.protocol, int32(at.number))
}

func (p *policies) describe(e end) netpol.End {
	described := netpol.End{IP: e.ip, Pod: e.pod}
	if e.pod == nil {
		return described
	}
	if namespace, err := p.namespaces.Get(e.pod.Namespace); err == nil {
		described.NamespaceLabels = namespace.Labels
	}
	return described
}
