package timeline

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// connectionLife is how long a fault of a member's certificate can go unseen if no phase or action comes with it.
const connectionLife = 5 * time.Second

// member follows one etcd member over a connection that it keeps while nothing happens.
// Only a new connection shows a fault of TLS, so it makes one after each event.
type member struct {
	login  format.Etcd
	index  int
	host   string
	events func() int64

	conn *grpc.ClientConn
	// retire closes the connection, also if nobody looks again. eventsSeen is the count when it was made.
	retire     *time.Timer
	eventsSeen int64
}

func (m *member) parts(ctx context.Context) ([]part, error) {
	box := part{layer: "etcd", name: m.host}
	kept := m.conn != nil && m.eventsSeen == m.events()
	if kept && etcdclient.Status(ctx, m.conn) == nil {
		return []part{box.is(report.Healthy, "healthy")}, nil
	}
	if err := m.reconnect(); err != nil {
		return nil, err
	}
	switch err := etcdclient.Status(ctx, m.conn); {
	case err == nil:
		return []part{box.is(report.Healthy, "healthy")}, nil
	case strings.Contains(err.Error(), "tls: "):
		return []part{box.is(report.Down, "refuses TLS")}, nil
	}
	return []part{box.is(report.Down, "fails its health check")}, nil
}

func (m *member) reconnect() error {
	config, err := etcdclient.TLS(m.login)
	if err != nil {
		return err
	}
	conn, err := etcdclient.Dial(config, m.login.Endpoints[m.index])
	if err != nil {
		return err
	}
	if m.conn != nil && m.retire.Stop() {
		m.conn.Close()
	}
	m.conn, m.eventsSeen = conn, m.events()
	m.retire = time.AfterFunc(connectionLife, func() { conn.Close() })
	return nil
}
