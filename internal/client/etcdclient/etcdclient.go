// Package etcdclient connects to etcd, and judges a member as etcdctl endpoint health does.
package etcdclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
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
	return transport.TLSInfo{TrustedCAFile: target.CAFile, CertFile: target.CertFile, KeyFile: target.KeyFile, InsecureSkipVerify: target.Insecure}.ClientConfig()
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
	return clientv3.New(clientv3.Config{Endpoints: target.Endpoints, TLS: config, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithNoProxy()}})
}

// Once makes one call over a new connection. Unlike etcd's client, which retries
// until its deadline, it returns a handshake's error at once.
func Once(config *tls.Config, endpoint string, call func(*grpc.ClientConn) error) error {
	security := credentials.NewTLS(config)
	// As for etcdctl, an endpoint with no scheme has TLS only if certificates are given.
	if bare := !strings.Contains(endpoint, "://"); strings.HasPrefix(endpoint, "http://") || bare && config.RootCAs == nil && config.GetClientCertificate == nil && !config.InsecureSkipVerify {
		security = insecure.NewCredentials()
	}
	conn, err := grpc.NewClient("passthrough:///"+Address(endpoint), grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := call(conn); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

// Health is a linearizable read and an alarm check, over a new connection.
func Health(ctx context.Context, config *tls.Config, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return Once(config, endpoint, func(conn *grpc.ClientConn) error {
		for {
			// A request that meets an election says nothing about the member, and etcd's own client repeats it too.
			err := probe(ctx, conn)
			if status.Code(err) != codes.Unavailable || !strings.HasPrefix(status.Convert(err).Message(), "etcdserver: ") || !poll.Pause(ctx, 50*time.Millisecond) {
				return err
			}
		}
	})
}

func probe(ctx context.Context, conn *grpc.ClientConn) error {
	if _, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("health")}); err != nil && status.Code(err) != codes.PermissionDenied {
		// A member that denies the read has had to reach its quorum to know that.
		return err
	}
	alarms, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	if err == nil && len(alarms.Alarms) > 0 {
		return fmt.Errorf("active alarm: %s", alarms.Alarms[0].Alarm)
	}
	return err
}
