package relay

import (
	"bytes"
	"io"
	"net"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { l.Close() })
	return l
}

func TestAServerCanAnswerAfterTheEndOfTheRequest(t *testing.T) {
	g, front, back := NewWithT(t), listen(t), listen(t)
	go To(front, back.Addr().String())
	caller, err := net.Dial("tcp", front.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	defer caller.Close()
	g.Expect(io.WriteString(caller, "hello")).Error().NotTo(HaveOccurred())
	g.Expect(caller.(*net.TCPConn).CloseWrite()).To(Succeed())

	server, err := back.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	request, err := io.ReadAll(server)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(server.Write(bytes.ToUpper(request))).Error().NotTo(HaveOccurred())
	server.Close()
	g.Expect(io.ReadAll(caller)).To(BeEquivalentTo("HELLO"))
}

func TestAServerThatIsDownResetsTheCaller(t *testing.T) {
	g, front := NewWithT(t), listen(t)
	go Serve(front, func(net.Conn) (net.Conn, error) { return nil, syscall.ECONNREFUSED })
	// The reset can arrive before the dial has returned.
	caller, err := net.Dial("tcp", front.Addr().String())
	if err == nil {
		defer caller.Close()
		_, err = io.ReadAll(caller)
	}
	g.Expect(err).To(MatchError(syscall.ECONNRESET))
}
