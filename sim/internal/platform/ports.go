package platform

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"

	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
)

// claim holds the first port of this run's block, which keeps other runs off the rest.
var claim net.Listener

// reservePorts finds ports for the servers that bind for themselves, and again after a restart.
// They lie below the ephemeral range, where an outgoing connection could take one meanwhile.
func reservePorts() (ports []int, err error) {
	const first, blocks, size = 20000, 1200, 2 + 2*etcd.Size + 2
	listen := func(port int) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)) }
	for _, block := range rand.Perm(blocks) {
		base := first + block*size
		claim, err = listen(base)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			return nil, err
		}
		ports = nil
		for port := base + 1; port < base+size; port++ {
			if l, err := listen(port); err == nil {
				l.Close()
				ports = append(ports, port)
			}
		}
		if len(ports) == size-1 {
			return ports, nil
		}
		claim.Close()
	}
	return nil, errors.New("no free block of loopback ports")
}
