package network

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func TestAProbeSaysWhyItFailedAndNeedsNobodyToAccept(t *testing.T) {
	g := NewWithT(t)
	n := withPolicy(g, "shop", "policyTypes: [Ingress], ingress: [{from: [{namespaceSelector: {}}]}]")
	_, err := n.Listen(callee, 80)
	g.Expect(err).NotTo(HaveOccurred())
	probe := func(from netip.Addr, port uint16) wire.Failure {
		return n.Probe(from, netip.MustParseAddrPort("172.30.0.9:80"), netip.AddrPortFrom(callee.IP, port), corev1.ProtocolTCP)
	}
	g.Expect(probe(caller.IP, 80)).To(Equal(wire.Answered))
	g.Expect(probe(caller.IP, 81)).To(Equal(wire.Refused))
	g.Expect(probe(Outside, 80)).To(Equal(wire.Denied))
	g.Expect(probe(netip.MustParseAddr("10.244.9.9"), 80)).To(Equal(wire.NotCalled))
	n.Isolate(callee.Node, true)
	g.Expect(probe(caller.IP, 80)).To(Equal(wire.Dropped))
}
