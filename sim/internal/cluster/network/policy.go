package network

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	networkinglisters "k8s.io/client-go/listers/networking/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/relapse-harness/relapse/internal/protocol/netpol"
)

// policies enforces NetworkPolicies. It sees a connection after a Service's address has been replaced, as network plugins do.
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
	return p.permits(networkingv1.PolicyTypeEgress, from, to, at) && (fromOwnNode || p.permits(networkingv1.PolicyTypeIngress, to, from, at))
}

func (p *policies) permits(direction networkingv1.PolicyType, subject, other end, at port) bool {
	if subject.pod == nil {
		return true
	}
	// Listing a cache cannot fail.
	all, _ := p.policies.NetworkPolicies(subject.pod.Namespace).List(labels.Everything())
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
