package users

import (
	"context"
	"maps"
	"net"
	"time"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	dnsPort = 53
	// queryLimit only bounds a wait. A server that stays silent is asked again, and is not held to have failed.
	queryLimit = 2 * time.Second
)

// nameServers has the answer of each container. A server reads its configuration as it starts, and counts every query in
// its metrics, so one that has answered well is not asked again.
type nameServers map[nameServer]wire.Failure

type nameServer struct {
	pod      types.UID
	restarts int32
}

func (all nameServers) forgetFailures() {
	maps.DeleteFunc(all, func(_ nameServer, outcome wire.Failure) bool { return outcome != wire.Answered })
}

func (all nameServers) ask(u *Users, e endpoint) wire.Failure {
	server := nameServer{e.pod.UID, e.pod.Restarts}
	if _, asked := all[server]; !asked {
		all[server] = u.config.Query(u.ctx, Call{Node: e.pod.Node, To: e.address})
	}
	if all[server] == wire.NoName {
		return wire.NoName
	}
	return wire.Answered
}

// Resolve asks a name server for the one Service that every cluster has. It gives Answered, NoName, or NotCalled for silence.
func Resolve(ctx context.Context, dial func(ctx context.Context, network, address string) (net.Conn, error), call Call) wire.Failure {
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	conn, err := dial(ctx, "tcp", call.To.String())
	if err != nil {
		return wire.NotCalled
	}
	defer conn.Close()
	query := new(dns.Msg).SetQuestion("kubernetes.default.svc.cluster.local.", dns.TypeA)
	reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, query, &dns.Conn{Conn: conn})
	switch {
	case err != nil:
		return wire.NotCalled
	case len(reply.Answer) == 0:
		return wire.NoName
	}
	return wire.Answered
}
