package network

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

var (
	caller = Place{"a", netip.MustParseAddr("10.244.1.2")}
	callee = Place{"b", netip.MustParseAddr("10.244.2.2")}
	web    = netip.AddrPortFrom(callee.IP, 80)
)

func noServices(netip.AddrPort) (netip.AddrPort, bool) { return netip.AddrPort{}, false }

func serve(t *testing.T, n *Network, at Place, port uint16, handle func(net.Conn)) net.Listener {
	t.Helper()
	l, err := n.Listen(at, port)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
	return l
}

func greet(c net.Conn) { _, _ = io.WriteString(c, "hello") }

func readAll(c net.Conn, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer c.Close()
	data, err := io.ReadAll(c)
	return string(data), err
}

func TestDialNeedsAListener(t *testing.T) {
	g, n := NewWithT(t), New(noServices)
	_, err := n.Dial(t.Context(), caller, web)
	g.Expect(err).To(MatchError("dial tcp 10.244.2.2:80: connect: connection refused"))

	l := serve(t, n, callee, 80, greet)
	g.Expect(readAll(n.Dial(t.Context(), caller, web))).To(Equal("hello"))
	_, err = n.Listen(callee, 80)
	g.Expect(err).To(MatchError(syscall.EADDRINUSE))

	l.Close()
	_, err = n.Dial(t.Context(), caller, web)
	g.Expect(err).To(MatchError(syscall.ECONNREFUSED))

	// A second Close must not take the port from its next owner.
	serve(t, n, callee, 80, greet)
	l.Close()
	g.Expect(readAll(n.Dial(t.Context(), caller, web))).To(Equal("hello"))
}

func TestDialEndsWithItsContext(t *testing.T) {
	g, n := NewWithT(t), New(noServices)
	g.Expect(n.Listen(callee, 80)).NotTo(BeNil())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := n.Dial(ctx, caller, web)
	g.Expect(err).To(MatchError(context.Canceled))
}

func TestServices(t *testing.T) {
	g := NewWithT(t)
	factory := informers.NewSharedInformerFactory(nil, 0)
	n := New(Services(factory))
	g.Expect(factory.Core().V1().Services().Informer().GetStore().Add(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: corev1.ServiceSpec{ClusterIP: "172.30.0.9", Ports: []corev1.ServicePort{
			{Name: "http", Port: 8080, Protocol: corev1.ProtocolTCP}, {Name: "http", Port: 53, Protocol: corev1.ProtocolUDP},
			{Name: "other", Port: 9090, Protocol: corev1.ProtocolTCP},
		}},
	})).To(Succeed())
	serve(t, n, callee, 80, greet)
	for _, tt := range []struct {
		name, namespace, to string
		ready, reached      bool
	}{
		{"ready", "shop", "172.30.0.9:8080", true, true},
		{"not ready", "shop", "172.30.0.9:8080", false, false},
		{"slice of another namespace", "bank", "172.30.0.9:8080", true, false},
		{"UDP port", "shop", "172.30.0.9:53", true, false},
		{"port without endpoints", "shop", "172.30.0.9:9090", true, false},
		{"another address", "shop", "172.30.0.8:8080", true, false},
	} {
		g.Expect(factory.Discovery().V1().EndpointSlices().Informer().GetStore().Replace([]any{&discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{Namespace: tt.namespace, Name: "web-1", Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
			Ports:      []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(80))}},
			Endpoints: []discoveryv1.Endpoint{
				{Addresses: []string{callee.IP.String()}, Conditions: discoveryv1.EndpointConditions{Ready: &tt.ready}},
			},
		}}, "")).To(Succeed())
		got, err := readAll(n.Dial(t.Context(), caller, netip.MustParseAddrPort(tt.to)))
		if tt.reached {
			g.Expect(got, err).To(Equal("hello"), tt.name)
		} else {
			g.Expect(err).To(MatchError("dial tcp "+tt.to+": connect: connection refused"), tt.name)
		}
	}
}

func TestLowMTU(t *testing.T) {
	const mtu = 1450
	for _, tt := range []struct {
		name          string
		from          Place
		writes, early []int
	}{
		{"largest that fits", caller, []int{mtu - headers}, []int{mtu - headers}},
		{"one byte more", caller, []int{mtu - headers + 1}, nil},
		{"a large write holds up a small one", caller, []int{10, 4000, 20}, []int{10}},
		{"same node", Place{"b", caller.IP}, []int{4000}, []int{4000}},
		{"underlay", Place{"", caller.IP}, []int{4000}, []int{4000}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, n := NewWithT(t), New(noServices)
				n.SetOverlayMTU(mtu)
				reads := make(chan int, len(tt.writes))
				arrived := func() (sizes []int) {
					for synctest.Wait(); len(reads) > 0; {
						sizes = append(sizes, <-reads)
					}
					return sizes
				}
				serve(t, n, callee, 80, func(c net.Conn) {
					for {
						size, err := c.Read(make([]byte, 8000))
						if err != nil {
							return
						}
						reads <- size
					}
				})
				c, err := n.Dial(t.Context(), tt.from, web)
				g.Expect(err).NotTo(HaveOccurred())
				defer c.Close()
				for _, size := range tt.writes {
					g.Expect(c.Write(make([]byte, size))).To(Equal(size))
				}
				g.Expect(arrived()).To(Equal(tt.early))
				n.SetOverlayMTU(fixture.PodMTU)
				g.Expect(slices.Concat(tt.early, arrived())).To(Equal(tt.writes))
			})
		})
	}
}

func TestStalledDataIsLostWhenTheSenderGivesUp(t *testing.T) {
	g, n := NewWithT(t), New(noServices)
	n.SetOverlayMTU(1450)
	serve(t, n, callee, 80, func(c net.Conn) {
		greet(c)
		_, _ = c.Write(make([]byte, 4000))
	})
	g.Expect(readAll(n.Dial(t.Context(), caller, web))).To(Equal("hello"))
}

func TestForward(t *testing.T) {
	g, n := NewWithT(t), New(noServices)
	// Forward dials nothing until it is called upon, and a refusal leaves no listener.
	g.Expect(n.Forward(callee, 80, web)).To(MatchError("10.244.2.2:80 is not a loopback address"))
	g.Expect(n.listeners).To(BeEmpty())

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "real") }))
	defer server.Close()
	g.Expect(n.Forward(callee, 80, netip.MustParseAddrPort(server.Listener.Addr().String()))).To(Succeed())
	c, err := n.Dial(t.Context(), caller, web)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(io.WriteString(c, "GET / HTTP/1.0\r\n\r\n")).Error().NotTo(HaveOccurred())
	g.Expect(readAll(c, nil)).To(HaveSuffix("\r\n\r\nreal"))
}

func TestEgress(t *testing.T) {
	n := New(noServices)
	node := Place{IP: APIServerEndpoint.Addr()}
	serve(t, n, callee, 80, greet)
	serve(t, n, node, 8443, greet)
	left := make(chan string, 1)
	proxy := httptest.NewServer(Egress(Resolver{Network: n, From: node}, func(address string) { left <- address }))
	defer proxy.Close()
	// The proxy's own port stands for any server on this machine.
	_, port, _ := net.SplitHostPort(proxy.Listener.Addr().String())
	refused := "502 dial tcp 10.0.0.10:" + port + ": connect: connection refused\r\n"
	for _, tt := range []struct {
		address, answer string
		outside         bool
	}{
		{"10.244.2.2:80", "200 OK\r\n\r\nhello", false},
		{"127.0.0.1:8443", "200 OK\r\n\r\nhello", false},
		{"10.244.2.2:81", "502 dial tcp 10.244.2.2:81: connect: connection refused\r\n", false},
		{"web.shop.svc:443", "502 dial tcp: lookup web.shop.svc: no such host\r\n", false},
		{"web.invalid:80", "502 dial tcp: lookup web.invalid: no such host\r\n", true},
		{"127.0.0.1:" + port, refused, true},
		{"localhost:" + port, refused, true},
		{"[::ffff:127.0.0.1]:" + port, refused, true},
		{"0.0.0.0:" + port, refused, true},
	} {
		t.Run(tt.address, func(t *testing.T) {
			g := NewWithT(t)
			c, err := net.Dial("tcp", proxy.Listener.Addr().String())
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(io.WriteString(c, "CONNECT "+tt.address+" HTTP/1.1\r\nHost: proxy\r\n\r\n")).Error().NotTo(HaveOccurred())
			g.Expect(readAll(c, nil)).To(HavePrefix("HTTP/1.1 " + tt.answer))
			if tt.outside {
				g.Expect(left).To(Receive(Equal(tt.address)))
			}
			g.Expect(left).To(BeEmpty())
		})
	}
}

// answer is a DNS server that knows only web.shop.svc.cluster.local.
func answer(c net.Conn) {
	in := bufio.NewReader(c)
	var size uint16
	if binary.Read(in, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(in, query); err != nil {
		return
	}
	name, _, _ := strings.Cut(string(query[12:]), "\x00")
	code, answers, rest := byte(3), byte(0), []byte(nil)
	if name == "\x03web\x04shop\x03svc\x07cluster\x05local" || name == "\x03web\x04corp\x07example" {
		code, answers, rest = 0, 1, append([]byte{0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4}, callee.IP.AsSlice()...)
	}
	reply := slices.Concat(query[:2], []byte{0x85, 0x80 | code, 0, 1, 0, answers, 0, 0, 0, 0}, query[12:12+len(name)+5], rest)
	_, _ = c.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}

func TestDialerResolves(t *testing.T) {
	g, n := NewWithT(t), New(noServices)
	serve(t, n, callee, 80, greet)
	dial := n.Resolver(caller, "shop").Dial
	g.Expect(readAll(dial(t.Context(), "tcp", web.String()))).To(Equal("hello"), "an address needs no DNS")
	_, err := dial(t.Context(), "tcp", "web.shop.svc:80")
	g.Expect(err).To(MatchError("dial tcp: lookup web.shop.svc on 172.30.0.10:53: dial tcp 172.30.0.10:53: connect: connection refused"))

	serve(t, n, Place{IP: netip.MustParseAddr(fixture.DNSIP)}, 53, answer)
	hosts := []string{"web", "web.shop", "web.shop.svc", "web.shop.svc.cluster.local", "web.shop.svc.cluster.local.", "web.corp.example"}
	for _, host := range hosts {
		g.Expect(readAll(dial(t.Context(), "tcp", host+":80"))).To(Equal("hello"), host)
	}
	_, err = n.Resolver(caller, "bank").Dial(t.Context(), "tcp", "web:80")
	g.Expect(err).To(MatchError("dial tcp: lookup web on 172.30.0.10:53: no such host"))
	failure, _ := errors.AsType[*net.DNSError](err)
	g.Expect(failure).To(HaveField("IsNotFound", true))
}
