package kind

import (
	"net"
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func TestTheServerIsNotGivenAHandshake(t *testing.T) {
	g := NewWithT(t)
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer l.Close()
	call := func() (wire.Failure, error) {
		fd, err := new(podSockets).open(netip.Addr{})
		g.Expect(err).NotTo(HaveOccurred())
		defer unix.Close(fd)
		return handshake(fd, netip.MustParseAddrPort(l.Addr().String()))
	}
	g.Expect(call()).To(Equal(wire.Answered))

	user, err := net.Dial("tcp4", l.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	defer user.Close()
	first, err := l.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	defer first.Close()
	g.Expect(first.RemoteAddr().String()).To(Equal(user.LocalAddr().String()))

	g.Expect(l.Close()).To(Succeed())
	g.Expect(call()).To(Equal(wire.Refused))
}
