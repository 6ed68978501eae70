package network

import (
	"io"
	"net"
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
)

func TestANodeInterceptsOnlyItsOwnPods(t *testing.T) {
	g := NewWithT(t)
	service, nodeIP := netip.MustParseAddrPort("172.30.0.10:80"), netip.MustParseAddr("10.0.0.11")
	n := New(func(asked netip.AddrPort) (netip.AddrPort, bool) { return web, asked == service })
	n.Join(caller.IP, Member{Node: caller.Node})
	n.Join(callee.IP, Member{Node: callee.Node})
	serve(t, n, callee, 80, greet)
	serve(t, n, Place{IP: nodeIP}, 80, func(c net.Conn) { _, _ = io.WriteString(c, "cached") })

	removeOld := n.Intercept(caller.Node, nodeIP, service)
	remove := n.Intercept(caller.Node, nodeIP, service)
	removeOld()
	g.Expect(readAll(n.Dial(t.Context(), caller, service))).To(Equal("cached"))
	g.Expect(readAll(n.Dial(t.Context(), callee, service))).To(Equal("hello"))
	remove()
	g.Expect(readAll(n.Dial(t.Context(), caller, service))).To(Equal("hello"))
}
