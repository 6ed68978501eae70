// Package etcdclient connects to etcd, and judges a member as etcdctl endpoint health does.
package etcdclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// TLS loads the target's certificates.
func TLS(target format.Etcd) (*tls.Config, error) {
	files := transport.TLSInfo{TrustedCAFile: target.CAFile, CertFile: target.CertFile, KeyFile: target.KeyFile}
	files.InsecureSkipVerify = target.Insecure
	return files.ClientConfig()
}

// Address is an endpoint as HOST:PORT.
func Address(endpoint string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(endpoint, "https://"), "http://"), "/")
}

// New makes a client that balances over all the endpoints.
func New(target format.Etcd) (*clientv3.Client, error) {
	config, err := TLS(target)
	if err != nil {
		return nil, err
	}
	direct := []grpc.DialOption{grpc.WithNoProxy()}
	return clientv3.New(clientv3.Config{Endpoints: target.Endpoints, TLS: config, Logger: zap.NewNop(), DialOptions: direct})
}

// ErrNoConnection is in the error of a call whose endpoint never accepted a TCP connection.
var ErrNoConnection = errors.New("no connection")

// Once makes one call over a new connection. Unlike etcd's client, which retries
// until its deadline, it returns a handshake's error at once.
func Once(config *tls.Config, endpoint string, call func(*grpc.ClientConn) error) error {
	// gRPC's own error does not tell a dropped packet from a member that is slow to answer.
	var connected atomic.Bool
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
		if err == nil {
			connected.Store(true)
		}
		return conn, err
	}
	conn, err := Dial(config, endpoint, grpc.WithContextDialer(dial))
	if err != nil {
		return err
	}
	defer conn.Close()
	err = call(conn)
	switch {
	case err == nil:
		return nil
	case !connected.Load():
		return fmt.Errorf("%w: %s", ErrNoConnection, status.Convert(err).Message())
	}
	return errors.New(status.Convert(err).Message())
}

// Dial makes a connection to one member, which its first call opens.
func Dial(config *tls.Config, endpoint string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	options = append(options, grpc.WithTransportCredentials(security(config, endpoint)), grpc.WithNoProxy())
	return grpc.NewClient("passthrough:///"+Address(endpoint), options...)
}

// Status returns what a member itself finds wrong, such as an alarm or the lack of a leader. Unlike Health, it costs the others nothing.
func Status(ctx context.Context, conn *grpc.ClientConn) error {
	answer, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	if err == nil && len(answer.Errors) > 0 {
		return errors.New(answer.Errors[0])
	}
	return err
}

func security(config *tls.Config, endpoint string) credentials.TransportCredentials {
	if usesTLS(config, endpoint) {
		return credentials.NewTLS(config)
	}
	return insecure.NewCredentials()
}

// usesTLS follows etcdctl, for which an endpoint with no scheme has TLS only if certificates are given.
func usesTLS(config *tls.Config, endpoint string) bool {
	if strings.Contains(endpoint, "://") {
		return !strings.HasPrefix(endpoint, "http://")
	}
	return config.RootCAs != nil || config.GetClientCertificate != nil || config.InsecureSkipVerify
}

// Health is a linearizable read and an alarm check, over a new connection.
func Health(ctx context.Context, config *tls.Config, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return Once(config, endpoint, func(conn *grpc.ClientConn) error {
		for {
			// A request that meets an election says nothing about the member, and etcd's own client repeats it too.
			err := probe(ctx, conn)
			electing := status.Code(err) == codes.Unavailable && strings.HasPrefix(status.Convert(err).Message(), "etcdserver: ")
			if !electing || !poll.Pause(ctx, 50*time.Millisecond) {
				return err
			}
		}
	})
}

func probe(ctx context.Context, conn *grpc.ClientConn) error {
	_, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("health")})
	// A member that denies the read has had to reach its quorum to know that.
	if err != nil && status.Code(err) != codes.PermissionDenied {
		return err
	}
	alarms, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	if err == nil && len(alarms.Alarms) > 0 {
		return fmt.Errorf("active alarm: %s", alarms.Alarms[0].Alarm)
	}
	return err
}
