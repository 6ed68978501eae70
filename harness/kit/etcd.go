package kit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/client/etcdclient"
)

// MemberHealthy asks one etcd member over a new connection.
func MemberHealthy(ctx context.Context, p *harness.Platform, member int) error {
	config, err := etcdclient.TLS(p.Etcd.Login)
	if err == nil {
		err = etcdclient.Health(ctx, config, p.Etcd.Login.Endpoints[member])
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.Needs.MemberHost(member), err)
	}
	return nil
}

// MembersHealthy asks them all.
func MembersHealthy(ctx context.Context, p *harness.Platform) error {
	for member := range p.Etcd.Login.Endpoints {
		if err := MemberHealthy(ctx, p, member); err != nil {
			return err
		}
	}
	return nil
}

// FillHistory rewrites one key until etcd has no room for another revision of it.
func FillHistory(key string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		client, err := etcdclient.New(p.Etcd.Login)
		if err != nil {
			return fmt.Errorf("connect to etcd: %w", err)
		}
		defer client.Close()
		for value := strings.Repeat("x", 256<<10); err == nil; {
			_, err = client.Put(ctx, key, value)
		}
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return nil
		}
		return fmt.Errorf("rewrite %s: %w", key, err)
	}
}
