package network

import (
	"context"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/backend"
)

var nodeA, nodeB = Place{IP: netip.MustParseAddr("10.0.0.11")}, Place{IP: netip.MustParseAddr("10.0.0.12")}

func join(n *Network, at Place, namespace, app string) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80, Protocol: corev1.ProtocolTCP}}},
		}},
	}
	n.Join(at.IP, Member{Node: at.Node, Pod: func() *corev1.Pod { return pod }})
}

// twoNodes has bank's client on node a, and shop's web on node b.
func twoNodes() *Network {
	n := New(noServices)
	n.Join(nodeA.IP, Member{Node: "a"})
	n.Join(nodeB.IP, Member{Node: "b"})
	join(n, caller, "bank", "client")
	join(n, callee, "shop", "web")
	return n
}

func withPolicy(g *WithT, namespace, spec string) *Network {
	n, factory := twoNodes(), informers.NewSharedInformerFactory(nil, 0)
	g.Expect(n.EnforcePolicies(factory)).To(Succeed())
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "policy"}}
	g.Expect(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &policy.Spec)).To(Succeed())
	n.setPolicy(policy, false)
	bank := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bank", Labels: map[string]string{"team": "money"}}}
	g.Expect(factory.Core().V1().Namespaces().Informer().GetStore().Add(bank)).To(Succeed())
	return n
}

func TestNetworkPolicy(t *testing.T) {
	const in, out = "policyTypes: [Ingress]", "policyTypes: [Egress]"
	const money = "namespaceSelector: {matchLabels: {team: money}}"
	for _, tt := range []struct {
		name, namespace, spec string
		from                  Place
		reaches               bool
	}{
		{"deny ingress", "shop", in, caller, false},
		{"deny egress", "bank", out, caller, false},
		{"the other direction", "shop", out, caller, true},
		{"other pods", "shop", in + ", podSelector: {matchLabels: {app: db}}", caller, true},
		{"the pod's own node", "shop", in, nodeB, true},
		{"another node", "shop", in, nodeA, false},
		{"an empty rule", "shop", in + ", ingress: [{}]", caller, true},
		{"a pod selector stays in its namespace", "shop", in + ", ingress: [{from: [{podSelector: {}}]}]", caller, false},
		{"a namespace", "shop", in + ", ingress: [{from: [{" + money + "}]}]", caller, true},
		{"namespace and pod", "shop", in + ", ingress: [{from: [{" + money + ", podSelector: {matchLabels: {app: x}}}]}]", caller, false},
		{"a block", "bank", out + ", egress: [{to: [{ipBlock: {cidr: 10.244.0.0/16}}]}]", caller, true},
		{"an exception", "bank", out + ", egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.244.2.0/24]}}]}]", caller, false},
		{"a named port", "bank", out + ", egress: [{ports: [{port: http}]}]", caller, true},
		{"a range", "bank", out + ", egress: [{ports: [{port: 79, endPort: 81}]}]", caller, true},
		{"another port", "bank", out + ", egress: [{ports: [{port: 81}]}]", caller, false},
		{"another protocol", "bank", out + ", egress: [{ports: [{port: 80, protocol: UDP}]}]", caller, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(withPolicy(g, tt.namespace, tt.spec).Reaches(tt.from, web)).To(Equal(tt.reaches))
		})
	}
}

func TestLookupsCountAsUDP(t *testing.T) {
	g := NewWithT(t)
	n := withPolicy(g, "bank", "policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}]}]")
	serve(t, n, Place{IP: netip.MustParseAddr(fixture.DNSIP)}, 53, answer)
	g.Expect(n.Resolver(caller, "shop").Lookup(t.Context(), "web")).To(ConsistOf(callee.IP))

	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		n := withPolicy(g, "bank", "policyTypes: [Egress], egress: [{ports: [{port: 53}]}]")
		_, err := n.Resolver(caller, "shop").Lookup(t.Context(), "web")
		g.Expect(err).To(MatchError("lookup web on 172.30.0.10:53: read udp 10.244.1.2:49152->172.30.0.10:53: i/o timeout"))
	})
}

func TestFirewallOutlivesThePod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, n := NewWithT(t), twoNodes()
		serve(t, n, callee, 80, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) })
		open, err := n.Dial(t.Context(), caller, web)
		g.Expect(err).NotTo(HaveOccurred())

		rule := backend.Firewall{Name: "rule", To: backend.Peer{Namespace: "shop", Selector: "app=web"}}
		g.Expect(n.SetFirewall(rule)).To(Succeed())
		g.Expect(readAll(open, nil)).To(BeEmpty(), "the open connection ends")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		g.Expect(n.Dial(ctx, caller, web)).Error().To(MatchError("dial tcp 10.244.2.2:80: i/o timeout"))
		g.Expect(n.Reaches(nodeB, web)).To(BeTrue(), "probes still pass")

		successor := Place{"b", netip.MustParseAddr("10.244.2.3")}
		join(n, successor, "shop", "web")
		g.Expect(n.Reaches(caller, netip.AddrPortFrom(successor.IP, 80))).To(BeFalse())

		rule.Reject = true
		g.Expect(n.SetFirewall(rule)).To(Succeed())
		g.Expect(n.Dial(t.Context(), caller, web)).Error().To(MatchError(syscall.ECONNREFUSED))
		g.Expect(n.RemoveFirewall("rule")).To(BeTrue())
		g.Expect(n.Reaches(caller, web)).To(BeTrue())
	})
}

func TestIsolatedNodeReachesOnlyItself(t *testing.T) {
	g, n := NewWithT(t), twoNodes()
	n.Isolate("b", true)
	g.Expect(n.Reaches(caller, web)).To(BeFalse())
	g.Expect(n.Reaches(nodeB, APIServerEndpoint)).To(BeFalse())
	g.Expect(n.Reaches(nodeB, web)).To(BeTrue())
	n.Isolate("b", false)
	g.Expect(n.Reaches(caller, web)).To(BeTrue())
}
